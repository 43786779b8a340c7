// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "userspace/npumgr/service/bus.h"
#include "userspace/npumgr/service/network.h"
#include "userspace/npumgr/service/quota.h"
#include "userspace/npumgr/service/task_queue.h"

namespace npu::manager {

// One connection's use of one device. Whatever can take long runs on the context's own thread, in
// the order of the calls, so it holds up no other context. The methods are for the bus's thread,
// and each of those that take a call answers it.
class Context {
 public:
  Context(std::shared_ptr<const Device> device, npu_priority priority, UserQuotas& quotas,
          TaskQueue& bus_tasks);
  // Only once close() has reported.
  ~Context();

  bool closed() const { return closed_; }
  // Stops all jobs and frees the networks; `done` then runs on the bus's thread.
  void close(std::function<void()> done);

  // Null if there is none.
  std::shared_ptr<Network> find(uint64_t network) const;
  void create_network(sd_bus_message* call, uint64_t handle, int file,
                      std::vector<std::string> input_names, std::vector<std::string> output_names);
  void destroy_network(sd_bus_message* call, uint64_t network);
  // Does `work` on the context's thread, then `answer` on the bus's: by default, an empty reply.
  void defer(sd_bus_message* call, std::function<void()> work, std::function<void()> answer = {});

 private:
  std::shared_ptr<const Device> device_;
  npu_priority priority_;
  UserQuotas& quotas_;
  Quota::Charge slot_;
  TaskQueue& bus_tasks_;
  std::map<uint64_t, std::shared_ptr<Network>> networks_;
  std::atomic<bool> closed_ = false;

  TaskQueue tasks_;
  bool finished_ = false;  // for the context's thread
  std::thread thread_;
};

}  // namespace npu::manager
