// SPDX-License-Identifier: MIT
#include "userspace/runtime/pipeline.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "userspace/runtime/format.h"

namespace npu::runtime {
namespace {

constexpr uint32_t kDefaultDepthPerSession = 4;

bool same_ports(const Model& model, const Model& other, Side side) {
  const std::vector<npu_tensor>& ports = model.ports(side);
  const std::vector<npu_tensor>& others = other.ports(side);
  return std::equal(ports.begin(), ports.end(), others.begin(), others.end(),
                    [](const npu_tensor& left, const npu_tensor& right) {
                      return to_internal(left.dtype) == to_internal(right.dtype) &&
                             shape_of(left) == shape_of(right);
                    });
}

}  // namespace

Pipeline::Pipeline(std::span<const std::shared_ptr<Session>> sessions, uint32_t depth) {
  require(!sessions.empty(), Code::InvalidArgument, "a pipeline needs at least one session");
  const Model& model = sessions.front()->model();
  uint32_t least_room = std::numeric_limits<uint32_t>::max();
  for (const std::shared_ptr<Session>& session : sessions) {
    require(same_ports(model, session->model(), Side::Input) &&
                same_ports(model, session->model(), Side::Output),
            Code::InvalidArgument, "session {} has other inputs or outputs than the first",
            lanes_.size());
    require(std::count(sessions.begin(), sessions.end(), session) == 1, Code::InvalidArgument,
            "session {} is listed twice", lanes_.size());
    least_room = std::min(least_room, session->device().info().queue_depth);
    lanes_.push_back({.session = session});
  }
  const size_t deepest = least_room * lanes_.size();
  require(depth <= deepest, Code::LimitExceeded, "the depth is {}, and these sessions take {}",
          depth, deepest);
  ring_.resize(depth != 0 ? depth : std::min(kDefaultDepthPerSession * lanes_.size(), deepest));
}

// All are cancelled before any is waited for.
Pipeline::~Pipeline() {
  for (uint64_t index = put_; index > taken_; --index) {
    Job& job = *ring_[(index - 1) % ring_.size()].job;
    job.queue.cancel(job);
  }
}

uint32_t Pipeline::least_busy_lane() {
  if (lanes_.size() == 1) return 0;
  size_t best = 0;
  uint64_t least = std::numeric_limits<uint64_t>::max();
  // Equals take turns.
  for (size_t step = 0; step < lanes_.size() && least > 0; ++step) {
    const size_t lane = (put_ + step) % lanes_.size();
    const uint64_t backlog = lanes_[lane].session->queue().backlog();
    if (backlog < least) {
      least = backlog;
      best = lane;
    }
  }
  return static_cast<uint32_t>(best);
}

Job& Pipeline::idle_job(Lane& lane) {
  if (lane.idle.empty()) {
    lane.idle.reserve(lane.requests.size() + 1);
    Job& job = lane.requests.emplace_back(std::make_unique<Request>(lane.session))->job();
    job.profiling = NPU_PROFILE_JOB;
    lane.idle.push_back(&job);
  }
  return *lane.idle.back();
}

Code Pipeline::put(std::span<const npu_binding> inputs, std::span<const npu_binding> outputs,
                   void* context, Deadline deadline, uint64_t& id) {
  std::unique_lock lock(mutex_);
  while (!closed_ && put_ - taken_ == ring_.size()) {
    const Waited waited = changed_.wait(lock, deadline);
    if (waited == Waited::Interrupted) return report_unfinished(waited);
    if (waited == Waited::TimedOut) return report(Code::Busy, "the pipeline is full; get a task");
  }
  require(!closed_, Code::InvalidArgument, "the pipeline is closed");

  const uint32_t index = least_busy_lane();
  Lane& lane = lanes_[index];
  Job* const job = &idle_job(lane);
  job->bind_all(inputs, outputs);
  Queue::submit({&job, 1}, false);
  lane.idle.pop_back();
  lane.newest_ticket = job->ticket;
  ring_[put_ % ring_.size()] = {index, job, context};
  id = ++put_;
  changed_.notify_all();
  return Code::Ok;
}

Code Pipeline::get(Deadline deadline, npu_task& taken) {
  std::unique_lock lock(mutex_);
  while (true) {
    Waited waited = Waited::Arrived;
    if (taken_ < put_) {
      const uint64_t oldest = taken_;
      const Job& job = *ring_[oldest % ring_.size()].job;
      const uint64_t ticket = job.ticket;
      lock.unlock();
      waited = job.queue.wait(ticket, deadline);
      lock.lock();
      // Another consumer may have been quicker.
      if (waited == Waited::Arrived && taken_ == oldest) return take_oldest(taken);
    } else if (closed_) {
      return report(Code::NotFound, "the pipeline is closed and empty");
    } else {
      waited = changed_.wait(lock, deadline);
    }
    if (waited != Waited::Arrived) return report_unfinished(waited);
  }
}

Code Pipeline::take_oldest(npu_task& taken) {
  const Task& task = ring_[taken_ % ring_.size()];
  Job& job = *task.job;
  const npu_profile profile = job.profiled ? job.profile : npu_profile{};
  taken = {.session = task.lane,
           .id = ++taken_,
           .context = task.context,
           .queue_ns = profile.queue_ns,
           .transfer_ns = profile.transfer_ns,
           .compute_ns = profile.compute_ns};
  job.unbind_all();
  lanes_[task.lane].idle.push_back(&job);
  changed_.notify_all();
  return report(job.outcome);
}

Code Pipeline::drain(Deadline deadline) {
  for (const Lane& lane : lanes_) {
    std::unique_lock lock(mutex_);
    const uint64_t ticket = lane.newest_ticket;
    lock.unlock();
    const Waited waited = lane.session->queue().wait(ticket, deadline);
    if (waited != Waited::Arrived) return report_unfinished(waited);
  }
  return Code::Ok;
}

void Pipeline::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

size_t Pipeline::pending() const {
  const std::scoped_lock lock(mutex_);
  return put_ - taken_;
}

}  // namespace npu::runtime
