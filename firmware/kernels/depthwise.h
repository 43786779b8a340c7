// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>

#include "firmware/kernels/requantizer.h"
#include "firmware/kernels/window.h"

namespace npu {

// The 8-bit kernel interleaves neighbouring pixels into a "group": a lane per channel, ready for a
// dot product. It makes a strip of four outputs from a few groups per row, and walks down the image
// so that each row's groups serve several outputs.
struct DepthwiseStrip {
  int size;  // 3 or 5
  int stride;
  int group_pixels = 4;  // as bytes, or 2 as int16

  // AVX2 has no exact byte dot product, and widening as it loads costs it nothing.
  static constexpr int group_pixels_for(Isa isa) { return isa == Isa::Avx2 ? 2 : 4; }

  // Pixels between the starts of a row's groups.
  constexpr int pitch() const { return size == 3 ? 2 : group_pixels; }
  // Groups that one output reads in a row.
  constexpr int spans() const { return size / group_pixels + 1; }
  constexpr int groups() const { return 3 * stride / pitch() + spans(); }
  // Outputs start at different bytes of their first group, and each such phase has its weights.
  constexpr int phases() const { return pitch() / stride; }
  // Weights are vectors [part][row][phase][span].
  constexpr int weight_vector(int part, int row, int phase, int span) const {
    return ((part * size + row) * phases() + phase) * spans() + span;
  }
};

inline constexpr int kStripPixels = 4;

// Calls visit.operator()<strip>() for a window that has one.
template <int kGroupPixels = 4, class Visit>
[[gnu::always_inline]] inline void with_strip(const Sweep& sweep, const Visit& visit) {
  if (sweep.taps == 3) {
    if (sweep.stride == 1) return visit.template operator()<DepthwiseStrip{3, 1, kGroupPixels}>();
    return visit.template operator()<DepthwiseStrip{3, 2, kGroupPixels}>();
  }
  if (sweep.stride == 1) return visit.template operator()<DepthwiseStrip{5, 1, kGroupPixels}>();
  visit.template operator()<DepthwiseStrip{5, 2, kGroupPixels}>();
}

struct DepthwiseShape {
  Window window;
  // Each block's packed memory holds a BlockHeader, or for floats just its biases, then the
  // weights.
  int64_t block_bytes = 0;
  int parts = 1;  // 2 where a strip takes a weight as the sum of two signed bytes
  uint8_t input_zero_point = 0;
  ByteOutput bytes;
  WordOutput words;
  float minimum = 0;
  float maximum = 0;
};

// Output rows of one image, for some neighbouring blocks. Each side has its first block's row 0,
// which need not exist, and the bytes from one block to the next.
struct DepthwiseWork {
  const std::byte* input;
  int64_t input_step;
  std::byte* output;
  int64_t output_step;
  const std::byte* packed;
  int64_t blocks;
  int64_t first_row;
  int64_t last_row;
};

using DepthwiseKernel = void (*)(const DepthwiseShape&, const DepthwiseWork&);

// For square windows of 3 or 5, equal strides of 1 or 2, and no dilation.
struct DepthwiseStripKernels {
  DepthwiseKernel bytes;
};

// For any window. Weights are vectors [row][column].
struct DepthwiseLaneKernels {
  DepthwiseKernel bytes;
  DepthwiseKernel words;  // whose zero point is 0
  DepthwiseKernel floats;
};

// A strip reads this far past either side of a row, which the guard bytes must cover.
inline constexpr int kDepthwisePadding = 4;

}  // namespace npu
