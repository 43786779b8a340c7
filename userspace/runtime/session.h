// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <npu/session.h>

#include "userspace/runtime/device.h"
#include "userspace/runtime/job.h"
#include "userspace/runtime/model.h"
#include "userspace/runtime/queue.h"

namespace npu::runtime {

// A model loaded on a device. It must outlive its jobs.
class Session {
 public:
  Session(std::shared_ptr<Device> device, std::shared_ptr<const Model> model,
          const npu_session_options& options);
  ~Session();

  const Model& model() const { return *model_; }
  Device& device() const { return *device_; }
  Queue& queue() const { return *queue_; }
  const Target& target() const { return target_; }

  // 0 gives the session's timeout. Fails for one that the device does not take.
  int64_t checked_timeout(int64_t timeout_ns) const;
  std::unique_ptr<Job> make_job() const;
  // Reports the job's outcome.
  Code run(std::span<const npu_binding> inputs, std::span<const npu_binding> outputs);

 private:
  class Loan;

  Job* take_spare_job();

  const std::shared_ptr<Device> device_;
  const std::shared_ptr<const Model> model_;
  const Target target_;
  int64_t timeout_ns_;
  std::unique_ptr<LoadedProgram> program_;
  const std::shared_ptr<Queue> queue_;

  // run() uses the first job, and spares while several threads call it.
  std::unique_ptr<Job> first_job_;
  std::atomic<Job*> ready_job_ = nullptr;
  std::mutex spare_mutex_;
  std::vector<std::unique_ptr<Job>> spares_;
  std::vector<Job*> idle_spares_;
};

// A job that keeps its session alive, and is retired when it is destroyed.
class Request {
 public:
  explicit Request(std::shared_ptr<Session> session)
      : session_(std::move(session)), job_(session_->make_job()) {}
  ~Request() { job_->queue.retire(*job_); }

  const Session& session() const { return *session_; }
  Job& job() const { return *job_; }

 private:
  const std::shared_ptr<Session> session_;
  const std::unique_ptr<Job> job_;
};

}  // namespace npu::runtime
