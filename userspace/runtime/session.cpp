// SPDX-License-Identifier: MIT
#include "userspace/runtime/session.h"

#include "base/error.h"

namespace npu::runtime {
namespace {

Priority priority_of(int32_t priority) {
  require(priority >= NPU_PRIORITY_LOW && priority <= NPU_PRIORITY_HIGH, Code::InvalidArgument,
          "{} is not an npu_priority", priority);
  return static_cast<Priority>(priority - NPU_PRIORITY_LOW);
}

// A caller who destroys a buffer after a run expects its memory back.
class Unbinder {
 public:
  explicit Unbinder(Job& job) : job_(job) {}
  Unbinder(const Unbinder&) = delete;
  ~Unbinder() { job_.unbind_all(); }

 private:
  Job& job_;
};

}  // namespace

Session::Session(std::shared_ptr<Device> device, std::shared_ptr<const Model> model,
                 const npu_session_options& options)
    : device_(std::move(device)),
      model_(std::move(model)),
      timeout_ns_(device_->info().default_timeout_ns),
      queue_(std::make_shared<Queue>(device_)) {
  timeout_ns_ = checked_timeout(options.timeout_ns);
  program_ =
      device_->load(*model_, device_->target(options.threads), priority_of(options.priority));
  run_job_ = make_job();
  device_->sessions.add(program_->footprint.total());
}

Session::~Session() {
  queue_->close();
  device_->sessions.remove(program_->footprint.total());
}

int64_t Session::checked_timeout(int64_t timeout_ns) const {
  const int64_t longest = device_->info().max_timeout_ns;
  require(timeout_ns >= 0 && timeout_ns <= longest, Code::InvalidArgument,
          "the timeout is {} ns, and the device takes 0 to {}", timeout_ns, longest);
  return timeout_ns != 0 ? timeout_ns : timeout_ns_;
}

std::unique_ptr<Job> Session::make_job() const {
  return std::make_unique<Job>(*model_, *device_, *queue_, *program_, timeout_ns_);
}

Code Session::run(std::span<const npu_binding> inputs, std::span<const npu_binding> outputs) {
  const std::unique_lock lock(run_mutex_, std::try_to_lock);
  // Waiting for the kept job could stall a callback on which its user in turn waits.
  const std::unique_ptr<Job> spare = lock.owns_lock() ? nullptr : make_job();
  Job& job = spare ? *spare : *run_job_;
  const Unbinder unbinder(job);
  job.bind_all(inputs, outputs);
  return queue_->run(job);
}

}  // namespace npu::runtime
