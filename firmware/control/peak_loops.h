// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace npu {

// Loops that do nothing but multiply and accumulate. Each returns how many times it did so.
struct PeakLoops {
  using Loop = int64_t (*)(int64_t rounds);

  Loop int8;
  Loop float32;
};

}  // namespace npu
