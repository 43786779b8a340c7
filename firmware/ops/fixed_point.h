// SPDX-License-Identifier: MIT
#pragma once

#include "firmware/kernels/fixed_point.h"
#include "firmware/program/program.h"

namespace npu {

struct StoredRange {
  int32_t minimum = 0;
  int32_t maximum = 0;
};

// The stored values of an output with one scale, or none, that lie within the operation's clamp.
StoredRange clamped_range(const Operation& operation, const Tensor& output);

// What Storage::Blocked adds to each stored value.
constexpr int32_t blocked_bias(DataType type) {
  return type == kInt8 ? 128 : 0;
}

}  // namespace npu
