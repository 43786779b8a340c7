// SPDX-License-Identifier: MIT
#include "tests/fuzz/support/fenced_run.h"

#include <sanitizer/asan_interface.h>

#include <cstring>
#include <deque>
#include <new>

#include "tests/fuzz/support/target.h"

namespace npu::fuzz {
namespace {

constexpr std::align_val_t kAlignment{kBufferAlignment};

// Between guards that may be read but not written, and then AddressSanitizer's red zones.
class Fenced {
 public:
  Fenced(int64_t bytes, int64_t guard, uint8_t garbage)
      : whole_(static_cast<std::byte*>(operator new(bytes + 2 * guard, kAlignment))),
        bytes_(bytes),
        guard_(guard),
        garbage_(garbage) {
    std::memset(whole_, garbage, bytes + 2 * guard);
  }
  Fenced(const Fenced&) = delete;
  ~Fenced() {
    set_in_use(true);
    std::array<uint8_t, kGuardBytes> untouched;
    untouched.fill(garbage_);
    expect(std::memcmp(whole_, untouched.data(), guard_) == 0, "nothing writes before a buffer");
    expect(std::memcmp(data() + bytes_, untouched.data(), guard_) == 0,
           "nothing writes after a buffer");
    operator delete(whole_, kAlignment);
  }

  std::byte* data() const { return whole_ + guard_; }
  void clear() const { std::memset(data(), 0, bytes_); }

  void set_in_use(bool in_use) {
    if (std::exchange(in_use_, in_use) == in_use) return;
    (in_use ? __asan_unpoison_memory_region : __asan_poison_memory_region)(whole_,
                                                                           bytes_ + 2 * guard_);
  }

 private:
  std::byte* whole_;
  int64_t bytes_;
  int64_t guard_;
  uint8_t garbage_;
  bool in_use_ = true;
};

void fill_constants(const Program& program, const Schedule& schedule,
                    std::span<std::byte* const> buffers) {
  for (const Schedule::Constant& constant : schedule.constants) {
    std::vector<const std::byte*> sources;
    sources.reserve(constant.sources.size());
    for (const TensorId id : constant.sources) {
      sources.push_back(id == kAbsent ? nullptr : program.tensors[id].constant->view.data());
    }
    for (int64_t part = constant.parts; part-- > 0;) {
      constant.fill(sources, buffers[constant.buffer], part);
    }
  }
}

// In two parts and the later first, as two threads might.
void run_step(const Step& step, std::span<std::byte* const> buffers, std::minstd_rand& random) {
  const auto middle = static_cast<int64_t>(random() % step.units);
  for (const auto& [first, last] : {std::pair(middle, step.units), {0, middle}}) {
    const Fenced workspace(step.workspace, kGuardBytes, random());
    if (first < last) step.run({buffers.data(), workspace.data()}, first, last);
  }
}

}  // namespace

void run_fenced(const Program& program, const Schedule& schedule,
                std::span<const std::span<std::byte>> ports, std::minstd_rand& random) {
  using Kind = Buffer::Kind;
  std::deque<Fenced> memory;
  std::vector<std::byte*> buffers;
  for (const Buffer& buffer : schedule.buffers) {
    const Fenced& fenced = memory.emplace_back(buffer.kind == Kind::Port ? 0 : buffer.bytes,
                                               buffer.dense ? 0 : kGuardBytes, random());
    if (buffer.kind == Kind::State || buffer.kind == Kind::Constant) fenced.clear();
    buffers.push_back(fenced.data());
  }
  for (size_t port = 0; port < ports.size(); ++port) {
    if (!ports[port].empty()) buffers[schedule.ports[port]] = ports[port].data();
  }
  fill_constants(program, schedule, buffers);
  for (const Schedule::Entry& entry : schedule.steps) {
    for (size_t index = 0; index < buffers.size(); ++index) {
      const Buffer& buffer = schedule.buffers[index];
      memory[index].set_in_use(
          buffer.kind != Kind::Scratch ||
          (buffer.first_use <= entry.operation && entry.operation <= buffer.last_use));
    }
    run_step(entry.step, buffers, random);
  }
}

}  // namespace npu::fuzz
