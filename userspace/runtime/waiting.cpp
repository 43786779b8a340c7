// SPDX-License-Identifier: MIT
#include "userspace/runtime/waiting.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "base/error.h"
#include "firmware/control/clock.h"

namespace npu::runtime {

Deadline deadline_after(int64_t timeout_ns) {
  require(timeout_ns >= 0, Code::InvalidArgument,
          "the time limit {} is negative; NPU_FOREVER waits without one", timeout_ns);
  if (timeout_ns == kPoll || timeout_ns == kNever) return timeout_ns;
  Deadline deadline = 0;
  return __builtin_add_overflow(device_time_ns(), timeout_ns, &deadline) ? kNever : deadline;
}

Waited Condition::wait(std::unique_lock<std::mutex>& lock, Deadline deadline) {
  if (deadline == kPoll) return Waited::TimedOut;
  constexpr int64_t kSecond = 1'000'000'000;
  const timespec time{deadline / kSecond, deadline % kSecond};
  const uint32_t seen = changes_.load(std::memory_order_relaxed);
  ++sleepers_;
  lock.unlock();
  const long result =
      ::syscall(SYS_futex, &changes_, FUTEX_WAIT_BITSET_PRIVATE, seen,
                deadline == kNever ? nullptr : &time, nullptr, FUTEX_BITSET_MATCH_ANY);
  const int error = result == 0 ? 0 : errno;
  lock.lock();
  --sleepers_;
  if (error == ETIMEDOUT) return Waited::TimedOut;
  return error == EINTR ? Waited::Interrupted : Waited::Arrived;
}

void Condition::wake() {
  changes_.fetch_add(1, std::memory_order_relaxed);
  ::syscall(SYS_futex, &changes_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace npu::runtime
