// SPDX-License-Identifier: MIT
#include "firmware/control/fiber.h"

#include <sys/mman.h>

#include <utility>

#include "base/error.h"

// These exist only in a sanitizer's runtime, which has to be told when the stack changes.
extern "C" {
#pragma GCC visibility push(default)
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* stack, size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** stack, size_t* bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* address, size_t bytes);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
#pragma GCC visibility pop
}

namespace npu {
namespace {

constexpr size_t kGuardBytes = 128 << 10;

// makecontext() cannot pass a pointer.
thread_local Fiber* resumed_fiber = nullptr;

bool checks_addresses() {
  return __asan_unpoison_memory_region != nullptr;
}
bool checks_threads() {
  return __tsan_switch_to_fiber != nullptr;
}

}  // namespace

Fiber::Fiber(std::function<void()> body)
    : body_(std::move(body)), stack_(kStackBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1) {
  // The sandbox lets memory gain access, and never lose it.
  if (::mprotect(stack_.data() + kGuardBytes, kStackBytes - kGuardBytes, PROT_READ | PROT_WRITE) !=
          0 ||
      ::getcontext(&inside_.context) != 0) {
    fail_errno("cannot make a stack for a queue");
  }
  inside_.stack = inside_.context.uc_stack.ss_sp = stack_.data() + kGuardBytes;
  inside_.stack_bytes = inside_.context.uc_stack.ss_size = kStackBytes - kGuardBytes;
  ::makecontext(&inside_.context, enter, 0);
  // ASan would clear all its notes on a stack that the context names, at every switch.
  inside_.context.uc_stack = {};
  if (checks_threads()) inside_.thread = __tsan_create_fiber(0);
}

Fiber::~Fiber() {
  if (checks_addresses()) __asan_unpoison_memory_region(inside_.stack, inside_.stack_bytes);
  if (checks_threads()) __tsan_destroy_fiber(inside_.thread);
}

void Fiber::resume() {
  resumed_fiber = this;
  if (checks_threads()) outside_.thread = __tsan_get_current_fiber();
  switch_sides(outside_, inside_);
}

void Fiber::suspend() {
  switch_sides(inside_, outside_);
}

void Fiber::enter() {
  Fiber& fiber = *resumed_fiber;
  if (checks_addresses()) {
    __sanitizer_finish_switch_fiber(nullptr, &fiber.outside_.stack, &fiber.outside_.stack_bytes);
  }
  while (true) {
    fiber.body_();
    fiber.suspend();
  }
}

void Fiber::switch_sides(Side& from, Side& to) {
  void* saved = nullptr;
  if (checks_addresses()) __sanitizer_start_switch_fiber(&saved, to.stack, to.stack_bytes);
  if (checks_threads()) __tsan_switch_to_fiber(to.thread, 0);
  ::swapcontext(&from.context, &to.context);
  if (checks_addresses()) __sanitizer_finish_switch_fiber(saved, &to.stack, &to.stack_bytes);
}

}  // namespace npu
