// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace npu {

// A window's way along one axis of an image.
struct Sweep {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // padding

  // The input position of an output's first tap.
  [[gnu::always_inline]] int64_t start(int64_t position) const {
    return position * stride - before;
  }
  // How many of that output's taps lie below input position `limit`.
  [[gnu::always_inline]] int64_t taps_below(int64_t position, int64_t limit) const {
    const int64_t distance = limit - start(position);
    if (distance <= 0) return 0;
    if (distance > (taps - 1) * dilation) return taps;
    return dilation == 1 ? distance : (distance + dilation - 1) / dilation;
  }
  // The padded positions that any window covers.
  int64_t reach() const { return (output - 1) * stride + (taps - 1) * dilation + 1; }
  bool padded() const { return before > 0 || reach() > input; }
};

struct Window {
  int64_t batch = 1;
  Sweep rows;
  Sweep columns;

  int64_t taps() const { return rows.taps * columns.taps; }
  int64_t input_pixels() const { return batch * rows.input * columns.input; }
  int64_t output_pixels() const { return batch * rows.output * columns.output; }
};

}  // namespace npu
