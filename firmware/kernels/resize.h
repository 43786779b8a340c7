// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace npu {

inline constexpr int kMaxTaps = 4;
// A whole step in the fixed-point form of linear interpolation.
inline constexpr int32_t kTapUnit = 1 << 10;

// The input positions, along one axis, that make one output position.
struct Taps {
  int32_t positions[kMaxTaps];
  float weights[kMaxTaps];
  int32_t fraction;  // the second tap's weight in fixed point
};

// One output row of a Blocked image. Widths count cells.
struct ResizeRow {
  const Taps* vertical;
  const Taps* columns;
  int taps;
  int64_t input_width;
  int64_t output_width;
  const void* inputs[kMaxTaps];  // the rows that `vertical` names
  void* output;
  void* workspace;  // two vectors for each input cell
};

// None fuses a multiplication and an addition, so all instruction sets agree.
struct ResizeKernels {
  using Kernel = void (*)(const ResizeRow&);

  Kernel floats;
  // Linear, to the bit as TensorFlow Lite: uint8 in float32, and int8 in fixed point.
  Kernel linear_uint8;
  Kernel linear_int8;
};

}  // namespace npu
