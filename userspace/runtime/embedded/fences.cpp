// SPDX-License-Identifier: MIT
#include "userspace/runtime/embedded/fences.h"

#include <linux/dma-buf.h>
#include <linux/sync_file.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "firmware/control/scheduler.h"

namespace npu::runtime {
namespace {

bool in_dma_buf(const Placement& placement) {
  return placement.buffer && placement.buffer->kind == Buffer::Kind::DmaBuf;
}

bool carries_error(int fence) {
  sync_file_info info{};
  return ::ioctl(fence, SYNC_IOC_FILE_INFO, &info) == 0 && info.status < 0;
}

// Returns the errno of a failure, or 0.
int synchronize(const Job& job, uint64_t phase) {
  int error = 0;
  for (size_t port = 0; port < job.ports.size(); ++port) {
    if (!in_dma_buf(job.ports[port])) continue;
    dma_buf_sync sync{phase | (port < job.input_count ? DMA_BUF_SYNC_READ : DMA_BUF_SYNC_RW)};
    const int fd = job.ports[port].buffer->fd.get();
    if (TEMP_FAILURE_RETRY(::ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync)) != 0) error = errno;
  }
  return error;
}

}  // namespace

bool uses_dma_buf(const Job& job) {
  return std::any_of(job.ports.begin(), job.ports.end(), in_dma_buf);
}

void FenceWaiter::wait_for(const Job& job) {
  if (job.fence) {
    wait_for(job.fence.get(), POLLIN);
    if (carries_error(job.fence.get())) fail_predecessor();
  }
  // A dma-buf is readable once its writers are done, and writable once its readers are too.
  for (size_t port = 0; port < job.ports.size(); ++port) {
    if (!in_dma_buf(job.ports[port])) continue;
    wait_for(job.ports[port].buffer->fd.get(), port < job.input_count ? POLLIN : POLLOUT);
  }
}

void FenceWaiter::wait_for(int fd, short events) {
  std::unique_lock lock(mutex_);
  if (!wake_) wake_ = UniqueFd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake_) fail_errno("cannot wait for the job's fence");
  lock.unlock();
  while (!cancelled_) {
    std::array<pollfd, 2> watched{{{fd, events, 0}, {wake_.get(), POLLIN, 0}}};
    if (TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), -1)) < 0) {
      fail_errno("cannot wait for the job's fence");
    }
    if ((watched[0].revents & events) != 0) return;
    if (watched[0].revents != 0) fail_predecessor();
    eventfd_t count = 0;
    ::eventfd_read(wake_.get(), &count);
  }
  fail_cancelled();
}

void FenceWaiter::cancel() noexcept {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
  if (wake_) ::eventfd_write(wake_.get(), 1);
}

CpuAccess::CpuAccess(const Job& job) : job_(job) {
  const int error = synchronize(job, DMA_BUF_SYNC_START);
  if (error == 0) return;
  synchronize(job, DMA_BUF_SYNC_END);
  errno = error;
  fail_errno("cannot reach a dma-buf of the job");
}

CpuAccess::~CpuAccess() {
  synchronize(job_, DMA_BUF_SYNC_END);
}

}  // namespace npu::runtime
