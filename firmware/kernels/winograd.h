// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include "firmware/kernels/window.h"

namespace npu {

// Winograd's F(2x2, 3x3) makes a patch of 2x2 outputs from 16 products in place of 36. Larger
// patches save more, but round worse than the plain sum does.
inline constexpr int kWinogradTerms = 16;

struct WinogradShape {
  Window window;
  int64_t patch_rows = 0;
  int64_t patch_columns = 0;
  float minimum = 0;
  float maximum = 0;
};

// Neighbouring patches of one block of channels. A patch's terms lie `term_step` floats apart, and
// a vector before those of the next patch.
struct Patches {
  int64_t first;
  int64_t count;
  float* terms;
  int64_t term_step;
};

struct WinogradKernels {
  // From nine vectors of taps.
  void (*transform_weights)(const float* taps, float* terms, int64_t term_step);
  void (*transform_inputs)(const WinogradShape&, const float* plane, const Patches&);
  // `addend` lies as `plane` does, or is null.
  void (*transform_outputs)(const WinogradShape&, const Patches&, const float* addend,
                            float* plane);
};

}  // namespace npu
