// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <mutex>

namespace npu::runtime {

// CLOCK_MONOTONIC in nanoseconds, as the driver takes it.
using Deadline = int64_t;
inline constexpr Deadline kPoll = 0;
inline constexpr Deadline kNever = std::numeric_limits<Deadline>::max();

// Reads no clock for 0 or NPU_FOREVER.
Deadline deadline_after(int64_t timeout_ns);

enum class Waited { Arrived, TimedOut, Interrupted };

// A condition variable whose waits end when a signal handler runs, which the standard one's do
// not. Both calls are made under the same mutex.
class Condition {
 public:
  // May arrive for no reason.
  Waited wait(std::unique_lock<std::mutex>& lock, Deadline deadline = kNever);
  void notify_all() {
    if (sleepers_ > 0) wake();
  }

 private:
  void wake();

  std::atomic<uint32_t> changes_ = 0;
  int sleepers_ = 0;
};

}  // namespace npu::runtime
