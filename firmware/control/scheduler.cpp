// SPDX-License-Identifier: MIT
#include "firmware/control/scheduler.h"

#include "base/error.h"
#include "firmware/control/clock.h"

namespace npu {
namespace {

// What a job is taken to have used at its first yield. Small jobs then never read the clock.
constexpr int64_t kFirstTileNs = 100'000;

}  // namespace

void Scheduler::Task::enter(const FairQueue::Claim& claim, int64_t timeout_ns) {
  if (cancelled_.load(std::memory_order_relaxed)) fail_cancelled();
  request_ = claim;
  timeout_ns_ = timeout_ns;
  executed_ns_ = 0;
  resumed_at_ = 0;
  void* idle = nullptr;
  if (scheduler_.owner_.compare_exchange_strong(idle, this, std::memory_order_acq_rel)) return;

  std::unique_lock lock(scheduler_.mutex_);
  scheduler_.begin_sharing();
  scheduler_.queue_.add(*this, claim);
  if (scheduler_.running_ == nullptr) scheduler_.pass_on();
  if (await_turn(lock)) return;
  lock.unlock();
  leave();
  fail_cancelled();
}

void Scheduler::Task::yield() {
  if (cancelled_.load(std::memory_order_relaxed)) fail_cancelled();
  const int64_t now = device_time_ns();
  executed_ns_ += resumed_at_ == 0 ? kFirstTileNs : now - resumed_at_;
  resumed_at_ = now;
  if (executed_ns_ > timeout_ns_) fail_timed_out(timeout_ns_);
  if (scheduler_.owner_.load(std::memory_order_relaxed) == this) return;

  std::unique_lock lock(scheduler_.mutex_);
  scheduler_.queue_.charge(now - scheduler_.charged_until_);
  scheduler_.pass_on();
  if (!await_turn(lock)) fail_cancelled();
}

void Scheduler::Task::leave() noexcept {
  void* alone = this;
  if (scheduler_.owner_.compare_exchange_strong(alone, nullptr, std::memory_order_release,
                                                std::memory_order_relaxed)) {
    return;
  }
  const std::scoped_lock lock(scheduler_.mutex_);
  const bool running = scheduler_.running_ == this;
  if (running) scheduler_.queue_.charge(device_time_ns() - scheduler_.charged_until_);
  scheduler_.queue_.remove(*this);
  if (running) scheduler_.pass_on();
}

void Scheduler::Task::cancel() {
  const std::scoped_lock lock(scheduler_.mutex_);
  cancelled_.store(true, std::memory_order_relaxed);
  wake_.notify_one();
}

// False if the task was cancelled first.
bool Scheduler::Task::await_turn(std::unique_lock<std::mutex>& lock) {
  while (!cancelled_.load(std::memory_order_relaxed)) {
    if (scheduler_.running_ == this) {
      scheduler_.charged_until_ = resumed_at_ = device_time_ns();
      return true;
    }
    wake_.wait(lock);
  }
  return false;
}

// A task that had the device to itself can no longer leave without the lock, so it may be queued.
void Scheduler::begin_sharing() {
  void* previous = owner_.exchange(this, std::memory_order_acq_rel);
  if (previous == this || previous == nullptr) return;
  Task& task = *static_cast<Task*>(previous);
  queue_.add(task, task.request_);
  running_ = static_cast<Task*>(queue_.choose());
  charged_until_ = device_time_ns();
}

void Scheduler::pass_on() {
  Task* next = static_cast<Task*>(queue_.choose());
  if (next == nullptr) {
    owner_.store(nullptr, std::memory_order_release);
  } else if (next != running_) {
    charged_until_ = device_time_ns();
    next->wake_.notify_one();
  }
  running_ = next;
}

void fail_timed_out(int64_t timeout_ns) {
  fail(Code::Timeout, "the job ran past its timeout of {} us; give it a longer one",
       timeout_ns / 1000);
}

void fail_cancelled() {
  fail(Code::Cancelled, "the job was cancelled");
}

}  // namespace npu
