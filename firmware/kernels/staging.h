// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>

namespace npu {

// Copies an image into one with its padding written out. Sizes are in bytes.
struct PaddingShape {
  int64_t input_rows = 0;
  int64_t input_pitch = 0;
  int64_t rows_before = 0;
  int64_t output_rows = 0;
  int64_t output_pitch = 0;  // at least a vector more than `width`
  int64_t before = 0;
  int64_t copied = 0;
  int64_t width = 0;
  uint32_t fill = 0;
  uint8_t flip = 0;  // exclusive-ored into each copied byte
};

// What makes inputs and weights ready for the convolutions.
struct StagingKernels {
  // Rows count on through all images of all planes.
  void (*pad)(const PaddingShape&, const std::byte* input, std::byte* output, int64_t first_row,
              int64_t last_row);
  void (*copy_flipped)(const std::byte* source, std::byte* destination, int64_t count,
                       uint8_t flip);
  // Adds to each lane of `sums` its signed bytes in `count` vectors that lie `step` bytes apart.
  void (*sum_weights)(const std::byte* vectors, int64_t step, int64_t count, int32_t* sums);
};

}  // namespace npu
