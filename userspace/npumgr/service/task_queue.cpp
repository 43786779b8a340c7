// SPDX-License-Identifier: MIT
#include "userspace/npumgr/service/task_queue.h"

#include <sys/eventfd.h>

#include "base/error.h"

namespace npu::manager {

TaskQueue::TaskQueue() : count_(::eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)) {
  if (!count_) fail_errno("cannot make an eventfd");
}

void TaskQueue::post(std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  ::eventfd_write(fd(), 1);
}

void TaskQueue::run_one() {
  eventfd_t one = 0;
  TEMP_FAILURE_RETRY(::eventfd_read(fd(), &one));
  std::unique_lock lock(mutex_);
  const std::function<void()> task = std::move(tasks_.front());
  tasks_.pop_front();
  lock.unlock();
  task();
}

}  // namespace npu::manager
