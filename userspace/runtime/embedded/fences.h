// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <mutex>

#include "base/unique_fd.h"
#include "userspace/runtime/job.h"

// What the driver does for a job's fences and dma-bufs, done here for the embedded device.
namespace npu::runtime {

// Waits that another thread can cancel.
class FenceWaiter {
 public:
  // For the job's own fence, and for those on its dma-bufs. Fails if cancelled, or if its own
  // fence carries an error.
  void wait_for(const Job& job);
  void cancel() noexcept;
  void rearm() { cancelled_.store(false, std::memory_order_relaxed); }

 private:
  void wait_for(int fd, short events);

  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  UniqueFd wake_;
};

// Keeps the CPU's view of a job's dma-bufs coherent for as long as it lives.
class CpuAccess {
 public:
  explicit CpuAccess(const Job& job);
  CpuAccess(const CpuAccess&) = delete;
  ~CpuAccess();

 private:
  const Job& job_;
};

bool uses_dma_buf(const Job& job);

}  // namespace npu::runtime
