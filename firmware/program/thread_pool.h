// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "firmware/program/step.h"

namespace npu {

// Shares a step between the calling thread and helpers. Steps come microseconds apart, so a helper
// spins for a moment before it sleeps. No step waits for a helper that is asleep or has no CPU:
// the others take its share.
class ThreadPool {
 public:
  // One frame per thread, the caller's first.
  explicit ThreadPool(std::vector<Frame> frames);
  ~ThreadPool();

  void run(const Step& step, int64_t first, int64_t last);

 private:
  struct alignas(128) Share {
    std::atomic<int> unclaimed = 0;
  };

  void serve(size_t thread);
  bool work_on(size_t share, size_t thread);
  void work(size_t thread);
  void stop();

  std::vector<Frame> frames_;
  std::vector<Share> shares_;
  std::vector<std::thread> helpers_;

  // Valid for whoever holds a claim on a piece.
  alignas(128) const Step* step_ = nullptr;
  int64_t first_ = 0;
  int64_t units_ = 0;
  std::atomic<int> round_ = 0;
  std::atomic<bool> stopping_ = false;

  alignas(128) std::atomic<int> unfinished_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace npu
