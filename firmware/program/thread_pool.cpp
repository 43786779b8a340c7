// SPDX-License-Identifier: MIT
#include "firmware/program/thread_pool.h"

#include <hwy/cache_control.h>

#include <chrono>
#include <utility>

namespace npu {
namespace {

// A thread works through its own share first, so that its cache holds the same part of each layer.
constexpr int kPiecesPerShare = 2;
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
  ++round_;
  round_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(const Step& step, int64_t first, int64_t last) {
  step_ = &step;
  first_ = first;
  units_ = last - first;
  unfinished_.store(static_cast<int>(shares_.size()) * kPiecesPerShare, std::memory_order_relaxed);
  for (Share& share : shares_) share.unclaimed.store(kPiecesPerShare, std::memory_order_release);
  ++round_;
  if (sleepers_ > 0) round_.notify_all();

  work(0);
  while (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
    std::this_thread::yield();
  }
  if (failed_.load(std::memory_order_relaxed)) {
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::serve(size_t thread) {
  for (int seen = 0;;) {
    if (!spin_until([&] { return round_.load(std::memory_order_acquire) != seen; })) {
      ++sleepers_;
      round_.wait(seen);
      --sleepers_;
    }
    seen = round_;
    if (stopping_) return;
    work(thread);
  }
}

void ThreadPool::work(size_t thread) {
  for (size_t distance = 0; distance < shares_.size(); ++distance) {
    while (work_on((thread + distance) % shares_.size(), thread)) {
    }
  }
}

bool ThreadPool::work_on(size_t share, size_t thread) {
  std::atomic<int>& unclaimed = shares_[share].unclaimed;
  int left = unclaimed.load(std::memory_order_relaxed);
  do {
    if (left == 0) return false;
  } while (!unclaimed.compare_exchange_weak(left, left - 1, std::memory_order_acquire));

  const int64_t pieces = std::ssize(shares_) * kPiecesPerShare;
  const int64_t piece = static_cast<int64_t>(share + 1) * kPiecesPerShare - left;
  const int64_t first = first_ + units_ * piece / pieces;
  const int64_t last = first_ + units_ * (piece + 1) / pieces;
  try {
    if (first < last) step_->run(frames_[thread], first, last);
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
  unfinished_.fetch_sub(1, std::memory_order_release);
  return true;
}

}  // namespace npu
