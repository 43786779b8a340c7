// SPDX-License-Identifier: MIT
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "base/unique_fd.h"

namespace npu::manager {

// Work that any thread hands to one thread, in order.
class TaskQueue {
 public:
  TaskQueue();

  // The task must not throw. It is destroyed by the thread that runs it.
  void post(std::function<void()> task);
  // Readable while there is a task.
  int fd() const { return count_.get(); }
  // Waits for a task, and runs it.
  void run_one();

 private:
  std::mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  UniqueFd count_;
};

}  // namespace npu::manager
