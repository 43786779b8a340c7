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

}  // namespace

// A job for one call of run(). Jobs are kept, since a backend's part of one is dear to make.
class Session::Loan {
 public:
  explicit Loan(Session& session) : session_(session) {
    job_ = session.ready_job_.exchange(nullptr, std::memory_order_acquire);
    if (job_ == nullptr) job_ = session.take_spare_job();
  }
  Loan(const Loan&) = delete;
  ~Loan() {
    // A caller who destroys a buffer after a run expects its memory back.
    job_->unbind_all();
    if (job_ == session_.first_job_.get()) {
      session_.ready_job_.store(job_, std::memory_order_release);
      return;
    }
    const std::scoped_lock lock(session_.spare_mutex_);
    session_.idle_spares_.push_back(job_);
  }

  Job& job() const { return *job_; }

 private:
  Session& session_;
  Job* job_;
};

Session::Session(std::shared_ptr<Device> device, std::shared_ptr<const Model> model,
                 const npu_session_options& options)
    : device_(std::move(device)),
      model_(std::move(model)),
      target_(device_->target(options.threads)),
      timeout_ns_(device_->info().default_timeout_ns),
      queue_(std::make_shared<Queue>(device_)) {
  timeout_ns_ = checked_timeout(options.timeout_ns);
  program_ = device_->load(*model_, target_, priority_of(options.priority));
  first_job_ = make_job();
  ready_job_ = first_job_.get();
  device_->sessions.add(program_->footprint.total());
}

Session::~Session() {
  queue_->close();
  device_->sessions.remove(program_->footprint.total());
}

int64_t Session::checked_timeout(int64_t timeout_ns) const {
  const int64_t longest = device_->info().max_timeout_ns;
  require(timeout_ns >= 0 && timeout_ns <= longest, Code::InvalidArgument,
          "the timeout is {} s, and the device takes 0 to {} s", timeout_ns / 1e9, longest / 1e9);
  return timeout_ns != 0 ? timeout_ns : timeout_ns_;
}

std::unique_ptr<Job> Session::make_job() const {
  return std::make_unique<Job>(*model_, *device_, *queue_, *program_, timeout_ns_);
}

Job* Session::take_spare_job() {
  const std::scoped_lock lock(spare_mutex_);
  if (idle_spares_.empty()) {
    idle_spares_.reserve(spares_.size() + 1);
    return spares_.emplace_back(make_job()).get();
  }
  Job* job = idle_spares_.back();
  idle_spares_.pop_back();
  return job;
}

Code Session::run(std::span<const npu_binding> inputs, std::span<const npu_binding> outputs) {
  const Loan loan(*this);
  loan.job().bind_all(inputs, outputs);
  return queue_->run(loan.job());
}

}  // namespace npu::runtime
