// SPDX-License-Identifier: MIT
#include "tests/fuzz/support/execution.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "base/unique_fd.h"
#include "firmware/program/plan.h"
#include "firmware/program/session.h"
#include "tests/fuzz/support/fenced_run.h"
#include "tests/fuzz/support/target.h"

namespace npu::fuzz {
namespace {

constexpr int64_t kMostBytes = 2 << 20;
constexpr double kMostNanoseconds = 500e3;
constexpr size_t kMostBuffers = 512;

using Memory = std::vector<std::vector<std::byte>>;
using Ports = std::vector<std::span<std::byte>>;

Memory make_ports(const Program& program, std::minstd_rand& random) {
  Memory memory;
  for (const Port& port : program.inputs) {
    const Tensor& tensor = program.tensors[port.tensor];
    fill_elements(tensor.type, memory.emplace_back(tensor.bytes()), random);
  }
  for (const Port& port : program.outputs) {
    memory.emplace_back(program.tensors[port.tensor].bytes());
  }
  return memory;
}

void run_in_session(const Program& program, const Target& target, Memory& memory) {
  std::vector<Argument> arguments;
  for (std::vector<std::byte>& port : memory) arguments.push_back({port.data(), std::ssize(port)});
  const std::span all(arguments);
  Session(std::make_shared<Executable>(program, target))
      .run(all.first(program.inputs.size()), all.last(program.outputs.size()));
}

// Which NaN an operation gives can depend on the order of its operands.
bool same_elements(DataType type, std::span<const std::byte> left,
                   std::span<const std::byte> right) {
  if (left.empty() || std::memcmp(left.data(), right.data(), left.size()) == 0) return true;
  const auto floats = [](std::span<const std::byte> bytes) { return Bytes{bytes}.as<float>(); };
  return type == kFloat32 && std::ranges::equal(floats(left), floats(right), [](float x, float y) {
           return x == y || (std::isnan(x) && std::isnan(y));
         });
}

// Two views of the same pages, as a guest's page tables can give.
std::array<std::byte*, 2> map_twice() {
  const UniqueFd file(::memfd_create("ports", MFD_CLOEXEC));
  expect(::ftruncate(file.get(), 2 * kMostBytes) == 0, "there is memory to share");
  const auto view = [&] {
    return static_cast<std::byte*>(
        ::mmap(nullptr, 2 * kMostBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0));
  };
  return {view(), view()};
}

// The caller's memory can change at any moment. Here the outputs lie over the inputs.
Ports overlapping(const Memory& memory, size_t inputs, std::minstd_rand& random) {
  static const std::array views = map_twice();
  Ports ports;
  std::array<int64_t, 2> offsets{0, static_cast<int64_t>(8 * (random() % 3))};
  for (size_t port = 0; port < memory.size(); ++port) {
    const size_t side = port < inputs ? 0 : 1;
    ports.emplace_back(views[side] + offsets[side], memory[port].size());
    offsets[side] += round_up(std::ssize(memory[port]), 8);
    if (side == 0) std::ranges::copy(memory[port], ports.back().begin());
  }
  return ports;
}

}  // namespace

// Not instrumented, since the fuzzer would take each new draw for progress.
[[clang::no_sanitize("coverage", "address", "undefined")]] void fill_elements(
    DataType type, std::span<std::byte> elements, std::minstd_rand& random) {
  static constexpr float kExtremes[] = {0, -0.0F, INFINITY, -INFINITY, NAN, 3e38F, -3e38F, 1e-45F};
  const uint64_t style = random() % 8;
  uint64_t state = random();
  std::byte* element = elements.data();
  const size_t width = type.bytes();
  for (size_t left = elements.size() / width; left > 0; --left, element += width) {
    state = state * 6364136223846793005 + 1442695040888963407;
    uint64_t bits = state >> 32 | state << 32;
    if (type.code == TypeCode::Float && width == 4 && style > 0) {
      const float value = style == 1 ? kExtremes[bits % 8] : static_cast<int16_t>(bits) / 8192.0F;
      __builtin_memcpy(&bits, &value, sizeof value);
    } else if (style == 1) {
      bits = (uint64_t{1} << (8 * width - 1)) - bits % 2;
    } else if (style == 2 || (width >= 4 && style > 2)) {
      bits = style < 6 ? bits % (style - 1) : bits % 2 - (style - 6);
    }
    for (size_t byte = 0; byte < width; ++byte)
      element[byte] = static_cast<std::byte>(bits >> 8 * byte);
  }
}

bool is_light(const Schedule& schedule) {
  double nanoseconds = 0;
  for (const Schedule::Entry& entry : schedule.steps) nanoseconds += entry.step.nanoseconds;
  double bytes = schedule.workspace_bytes;
  for (const Buffer& buffer : schedule.buffers) bytes += buffer.bytes;
  return nanoseconds <= kMostNanoseconds && bytes <= kMostBytes &&
         schedule.buffers.size() <= kMostBuffers;
}

void execute(const Program& program) {
  std::minstd_rand random(std::hash<std::string>()(program.outputs[0].name));
  const std::span isas(std::ranges::find(available_isas(), default_isa()), available_isas().end());
  const Target target{random() % 2 == 0 ? isas.front() : isas[random() % isas.size()],
                      random() % 4 == 0 ? 3 : 1};
  Schedule schedule;
  if (!accepts([&] { schedule = Plan::make(program, target.isa, target.threads, nullptr); }))
    return;
  if (!is_light(schedule)) return;

  Memory fenced = make_ports(program, random);
  Memory ordinary = fenced;
  const auto runs = [&](const Ports& ports) {
    return accepts([&] { run_fenced(program, schedule, ports, random); });
  };
  const bool succeeds = runs({fenced.begin(), fenced.end()});
  if (random() % 2 == 0) {
    runs(overlapping(fenced, program.inputs.size(), random));
    return;
  }
  // Real threads would make the run differ from time to time.
  if (target.threads > 1) return;

  expect(accepts([&] { run_in_session(program, target, ordinary); }) == succeeds,
         "a job fails because of its data alone");
  for (size_t index = 0; succeeds && index < program.outputs.size(); ++index) {
    const size_t port = program.inputs.size() + index;
    expect(same_elements(program.tensors[program.outputs[index].tensor].type, fenced[port],
                         ordinary[port]),
           "outputs depend neither on stale memory nor on the order of units");
  }
}

}  // namespace npu::fuzz
