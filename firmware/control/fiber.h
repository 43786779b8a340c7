// SPDX-License-Identifier: MIT
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <functional>

#include "base/mapping.h"

namespace npu {

// A function with a stack of its own, which runs on the thread that resumes it. A switch between
// commands therefore never waits for the host's scheduler.
class Fiber {
 public:
  static constexpr size_t kStackBytes = 1 << 20;

  // `body` must not throw. When it returns the fiber suspends, and the next resume() calls it anew.
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  // Only between calls of the body.
  ~Fiber();

  void resume();
  // From the body, outside any catch block: the thread has one list of caught exceptions.
  void suspend();

 private:
  struct Side {
    ucontext_t context{};
    // For the sanitizers.
    const void* stack = nullptr;
    size_t stack_bytes = 0;
    void* thread = nullptr;
  };

  static void enter();
  static void switch_sides(Side& from, Side& to);

  std::function<void()> body_;
  Mapping stack_;
  Side inside_;
  Side outside_;
};

}  // namespace npu
