// SPDX-License-Identifier: MIT
#include "firmware/program/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace npu {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(100);

template <class Condition>
bool spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < 64; ++spin) {
      if (condition()) return true;
      hwy::Pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// A share is the same part of every pass. Slices divide those parts, laid end to end.
void run_share(const Step& step, const Frame& frame, int64_t share, int64_t shares, int64_t slice,
               int64_t slices) {
  const int64_t passes = std::min(step.passes, step.units);
  const auto position = [&](int64_t pass, int64_t fraction) {
    const __int128_t parts = (__int128_t{pass} * shares + share) * slices + fraction;
    return static_cast<int64_t>(parts * step.units / (__int128_t{passes} * shares * slices));
  };
  // In `slices`ths of a pass.
  for (int64_t at = slice * passes, end = at + passes; at < end;) {
    const int64_t pass = at / slices;
    const int64_t until = std::min(end, (pass + 1) * slices);
    const int64_t first = position(pass, at - pass * slices);
    const int64_t last = position(pass, until - pass * slices);
    if (first < last) step.run(frame, first, last);
    at = until;
  }
}

}  // namespace

ThreadPool::ThreadPool(std::vector<Frame> frames)
    : frames_(std::move(frames)), shares_(frames_.size()) {
  try {
    for (size_t thread = 1; thread < frames_.size(); ++thread) {
      helpers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  stopping_ = true;
  ++alarms_;
  alarms_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(const Step& step, int64_t slice, int64_t slices) {
  for (Share& share : shares_) {
    share.step = &step;
    share.slice = slice;
    share.slices = slices;
    share.state.store(State::Posted, std::memory_order_release);
  }
  // A helper that falls asleep unseen misses only this step.
  if (sleepers_.load(std::memory_order_relaxed) > 0) {
    ++alarms_;
    alarms_.notify_all();
  }

  for (size_t share = 0; share < shares_.size(); ++share) work_if_posted(share, 0);
  std::exception_ptr failure;
  for (Share& share : shares_) {
    while (
        !spin_until([&] { return share.state.load(std::memory_order_acquire) == State::Idle; })) {
      std::this_thread::yield();
    }
    if (share.failure) failure = std::exchange(share.failure, nullptr);
  }
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::serve(size_t thread) {
  const std::atomic<State>& state = shares_[thread].state;
  const auto called = [&] {
    return state.load(std::memory_order_relaxed) == State::Posted || stopping_;
  };
  while (!stopping_) {
    const int alarms = alarms_;
    if (!spin_until(called)) {
      ++sleepers_;
      alarms_.wait(alarms);
      --sleepers_;
    }
    work_if_posted(thread, thread);
  }
}

void ThreadPool::work_if_posted(size_t index, size_t thread) {
  Share& share = shares_[index];
  State posted = State::Posted;
  if (share.state.load(std::memory_order_relaxed) != posted ||
      !share.state.compare_exchange_strong(posted, State::Claimed, std::memory_order_acquire)) {
    return;
  }
  try {
    run_share(*share.step, frames_[thread], static_cast<int64_t>(index), std::ssize(shares_),
              share.slice, share.slices);
  } catch (...) {
    share.failure = std::current_exception();
  }
  share.state.store(State::Idle, std::memory_order_release);
}

}  // namespace npu
