// SPDX-License-Identifier: MIT
#include "userspace/runtime/queue.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"

namespace npu::runtime {
namespace {

using Finisher = Job::Finisher;

// Threads that start in its scope leave the application's signals to the application's threads.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    ::sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&blocked, fault);
    ::pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

void set_event(Job& job, bool readable) {
  if (!job.event || job.event_set == readable) return;
  eventfd_t count = 1;
  readable ? ::eventfd_write(job.event.get(), count) : ::eventfd_read(job.event.get(), &count);
  job.event_set = readable;
}

void require_usable(const Job& job) {
  require(!job.retired, Code::Cancelled, "the request is being destroyed");
  require(!job.pending.load(std::memory_order_relaxed), Code::Busy,
          "the request's last job is unfinished; wait for it first");
}

}  // namespace

Code report_unfinished(Waited waited) {
  return waited == Waited::Interrupted ? report(Code::Interrupted, "a signal interrupted the wait")
                                       : report(Code::Busy, "the wait reached its time limit");
}

Code Queue::run(Job& job) {
  require_finished(job);
  job.prepare();
  Lock lock(device_->mutex);
  while (pending() >= device_->info().queue_depth) await_firmly(lock, finished_ + 1);
  require_usable(job);
  Job* const alone = &job;
  job.finisher = Finisher::Caller;
  job.state_epoch = state_epoch_;
  device_->start({&alone, 1}, false);
  append(job);
  if (oldest_ != &job) await_firmly(lock, job.ticket - 1);
  while (finish_oldest(lock, kNever) != Waited::Arrived) continue;
  return report(job.outcome);
}

void Queue::submit(std::span<Job* const> jobs, bool chained) {
  Device& device = jobs.front()->device;
  for (Job* job : jobs) {
    require(&job->device == &device, Code::InvalidArgument,
            "the requests of one submission must be on one device");
    require(std::count(jobs.begin(), jobs.end(), job) == 1, Code::InvalidArgument,
            "a request is listed twice; make one for each job");
    job->queue.require_finished(*job);
    job->prepare();
  }
  if (chained) check_chain(jobs);

  Lock lock(device.mutex);
  // Making room lets go of the lock, so it comes before all that must hold together.
  for (Job* job : jobs) {
    Queue& queue = job->queue;
    if (queue.pending() + jobs.size() > device.info().queue_depth) {
      queue.await(lock, queue.submitted_, kPoll);
    }
  }
  for (Job* job : jobs) job->queue.admit(*job, jobs);
  device.start(jobs, chained);
  Job* previous = nullptr;
  for (Job* job : jobs) {
    job->queue.append(*job);
    if (previous != nullptr && chained && !device.runs_by_itself()) {
      previous->successor = job;
      job->predecessor = previous;
    }
    previous = job;
  }
}

// Does whatever can fail before a job, one of `all`, is started.
void Queue::admit(Job& job, std::span<Job* const> all) {
  require_usable(job);
  const uint32_t depth = device_->info().queue_depth;
  const uint64_t added =
      std::count_if(all.begin(), all.end(), [&](const Job* each) { return &each->queue == this; });
  require(added <= depth, Code::LimitExceeded,
          "the submission has {} jobs for one session, and the limit is {}", added, depth);
  require(pending() + added <= depth, Code::Busy,
          "the session has {} unfinished jobs and takes {}; wait for one", pending(), depth);
  const bool unattended = !device_->runs_by_itself() || job.callback != nullptr || job.event;
  if (unattended) start_worker();
  job.finisher = unattended ? Finisher::Worker : Finisher::Anyone;
  job.state_epoch = state_epoch_;
}

void Queue::append(Job& job) {
  (oldest_ == nullptr ? oldest_ : newest_->next) = &job;
  newest_ = &job;
  job.next = nullptr;
  job.ticket = ++submitted_;
  job.predecessor_failed = false;
  job.pending.store(true, std::memory_order_relaxed);
  set_event(job, false);
  if (job.finisher == Finisher::Worker) {
    worker_goal_ = job.ticket;
    worker_wanted_.notify_all();
  }
}

void Queue::start_worker() {
  if (worker_.joinable()) return;
  const SignalsBlocked blocked;
  // It shares the queue, because a callback may destroy the session.
  worker_ = std::thread([queue = shared_from_this()] { queue->work(); });
  worker_id_ = worker_.get_id();
}

void Queue::work() {
  ::pthread_setname_np(::pthread_self(), "npu-session");
  Lock lock(device_->mutex);
  while (!closed_) {
    if (finished_ < worker_goal_) {
      await(lock, worker_goal_, kNever);
    } else {
      worker_wanted_.wait(lock);
    }
  }
}

void Queue::close() {
  Lock lock(device_->mutex);
  closed_ = true;
  worker_wanted_.notify_all();
  lock.unlock();
  if (!worker_.joinable()) return;
  on_worker() ? worker_.detach() : worker_.join();
}

bool Queue::can_finish_oldest(Deadline deadline) const {
  if (finishing_ || oldest_->predecessor != nullptr) return false;
  if (oldest_->finisher == Finisher::Worker) return deadline == kNever && on_worker();
  return oldest_->finisher == Finisher::Anyone;
}

Waited Queue::await(Lock& lock, uint64_t ticket, Deadline deadline) {
  while (finished_ < ticket) {
    const Waited waited = can_finish_oldest(deadline) ? finish_oldest(lock, deadline)
                                                      : progress_.wait(lock, deadline);
    if (waited != Waited::Arrived && finished_ < ticket) return waited;
  }
  return Waited::Arrived;
}

void Queue::await_firmly(Lock& lock, uint64_t ticket) {
  while (await(lock, ticket, kNever) != Waited::Arrived) continue;
}

Waited Queue::finish_oldest(Lock& lock, Deadline deadline) {
  Job& job = *oldest_;
  finishing_ = true;
  lock.unlock();
  Waited waited = Waited::Arrived;
  std::optional<Outcome> failure;
  try {
    waited = job.runner->finish(deadline);
  } catch (...) {
    failure = Outcome::of_exception();
  }
  lock.lock();
  finishing_ = false;
  progress_.notify_all();
  if (waited != Waited::Arrived) return waited;
  job.outcome.code = Code::Ok;
  if (failure) job.outcome = std::move(*failure);
  // Once it is complete, its user may change it.
  const bool has_callback = job.finisher == Finisher::Worker && job.callback != nullptr;
  if (has_callback) {
    complete_and_call_back(lock, job);
  } else {
    complete(job);
  }
  return Waited::Arrived;
}

void Queue::complete(Job& job) {
  oldest_ = job.next;
  ++finished_;
  if (Job* successor = std::exchange(job.successor, nullptr)) {
    successor->predecessor = nullptr;
    successor->predecessor_failed = !job.outcome.ok();
    successor->queue.progress_.notify_all();
  }
  job.fence = {};
  job.profiled = job.outcome.ok() && job.profiling != NPU_PROFILE_OFF;
  if (job.finisher != Finisher::Caller) set_event(job, true);
  job.pending.store(false, std::memory_order_release);
}

void Queue::complete_and_call_back(Lock& lock, Job& job) {
  const npu_callback callback = job.callback;
  npu_request* request = job.callback_request;
  void* context = job.callback_context;
  const auto status = static_cast<npu_status>(report(job.outcome));
  const Call call{&job, calls_};
  calls_ = &call;
  complete(job);
  lock.unlock();
  callback(request, status, context);
  lock.lock();
  calls_ = call.outer;
  progress_.notify_all();
}

bool Queue::is_calling_back(const Job& job) const {
  const Call* call = calls_;
  while (call != nullptr && call->job != &job) call = call->outer;
  return call != nullptr;
}

Waited Queue::wait(uint64_t ticket, Deadline deadline) {
  Lock lock(device_->mutex);
  return await(lock, ticket, deadline);
}

Code Queue::wait(Job& job, Deadline deadline) {
  Lock lock(device_->mutex);
  require(job.ticket != 0, Code::InvalidArgument, "the request has not been submitted");
  const Waited waited = await(lock, job.ticket, deadline);
  return waited == Waited::Arrived ? report(job.outcome) : report_unfinished(waited);
}

void Queue::require_finished(Job& job) {
  if (!job.pending.load(std::memory_order_acquire)) return;
  Lock lock(device_->mutex);
  await(lock, job.ticket, kPoll);
  require_usable(job);
}

void Queue::request_stop(Job& job) {
  if (!job.pending.load(std::memory_order_relaxed)) return;
  job.runner->cancel();
  if (Job* predecessor = std::exchange(job.predecessor, nullptr)) {
    predecessor->successor = nullptr;
    progress_.notify_all();
  }
}

void Queue::cancel(Job& job) {
  const Lock lock(device_->mutex);
  request_stop(job);
}

void Queue::retire(Job& job) {
  Lock lock(device_->mutex);
  job.retired = true;
  request_stop(job);
  await_firmly(lock, job.ticket);
  while (!on_worker() && is_calling_back(job)) progress_.wait(lock);
}

int Queue::event_of(Job& job) {
  const Lock lock(device_->mutex);
  if (job.event) return job.event.get();
  const bool pending = job.pending.load(std::memory_order_relaxed);
  if (pending && job.finisher == Finisher::Anyone) {
    start_worker();
    worker_goal_ = std::max(worker_goal_, job.ticket);
    worker_wanted_.notify_all();
  }
  job.event = UniqueFd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!job.event) fail_errno("cannot make a descriptor for the request");
  set_event(job, !pending && job.finisher != Finisher::Caller);
  return job.event.get();
}

void Queue::reset_state() {
  const Lock lock(device_->mutex);
  ++state_epoch_;
}

uint64_t Queue::backlog() {
  Lock lock(device_->mutex);
  await(lock, submitted_, kPoll);
  return pending();
}

}  // namespace npu::runtime
