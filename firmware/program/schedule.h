// SPDX-License-Identifier: MIT
#pragma once

#include <span>
#include <vector>

#include "firmware/program/program.h"
#include "firmware/program/step.h"

namespace npu {

inline constexpr int64_t kBufferAlignment = 64;
inline constexpr int64_t kGuardBytes = 1024;

using Fill = std::function<void(std::span<const std::byte* const> sources, std::byte* destination)>;
// One of several independent parts of a fill.
using PartialFill = std::function<void(std::span<const std::byte* const> sources,
                                       std::byte* destination, int64_t part)>;

struct Buffer {
  enum class Kind { Port, Scratch, State, Constant };

  Kind kind = Kind::Scratch;
  int64_t bytes = 0;
  // The operations between which a scratch buffer is in use.
  int32_t first_use = 0;
  int32_t last_use = 0;
  // In the executable's memory for a constant, else in the session's.
  int64_t offset = 0;
  // Only ever used as a dense tensor, so the caller's memory could take its place.
  bool dense = false;
  // The bytes of one block of channels, for a tensor that threads share. It reuses memory only in
  // step with planes of that size, so that a cache line keeps to the core that wrote it last.
  int64_t plane = 0;
};

// A planned program.
struct Schedule {
  struct Entry {
    Step step;
    int32_t operation = 0;
  };
  struct Constant {
    int32_t buffer = 0;
    std::vector<TensorId> sources;
    int64_t parts = 1;
    PartialFill fill;
  };

  std::vector<Buffer> buffers;
  std::vector<int32_t> ports;  // the buffer of each input, and then of each output
  std::vector<Entry> steps;
  std::vector<Constant> constants;

  int64_t constant_bytes = 0;
  // A session's memory holds state, then ports and scratch, then a workspace per thread.
  int64_t state_bytes = 0;
  int64_t workspace_offset = 0;
  int64_t workspace_bytes = 0;
};

// Gives each buffer its offset, and the schedule its sizes. Scratch buffers that are never in use
// together share memory.
void place_buffers(Schedule& schedule);

}  // namespace npu
