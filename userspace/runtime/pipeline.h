// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <npu/pipeline.h>

#include "userspace/runtime/session.h"
#include "userspace/runtime/waiting.h"

namespace npu::runtime {

// Calls that return a Code report it.
class Pipeline {
 public:
  Pipeline(std::span<const std::shared_ptr<Session>> sessions, uint32_t depth);
  ~Pipeline();

  Code put(std::span<const npu_binding> inputs, std::span<const npu_binding> outputs, void* context,
           Deadline deadline, uint64_t& id);
  Code get(Deadline deadline, npu_task& taken);
  Code drain(Deadline deadline);
  void close();
  size_t pending() const;

 private:
  // A session, and the requests that have been made for it.
  struct Lane {
    std::shared_ptr<Session> session;
    std::vector<std::unique_ptr<Request>> requests;
    std::vector<Job*> idle;
    uint64_t newest_ticket = 0;
  };

  struct Task {
    uint32_t lane = 0;
    Job* job = nullptr;
    void* context = nullptr;
  };

  uint32_t least_busy_lane();
  static Job& idle_job(Lane& lane);
  Code take_oldest(npu_task& taken);

  mutable std::mutex mutex_;
  Condition changed_;
  std::vector<Lane> lanes_;
  std::vector<Task> ring_;
  uint64_t put_ = 0;
  uint64_t taken_ = 0;
  bool closed_ = false;
};

}  // namespace npu::runtime
