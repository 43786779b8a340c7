// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>

#include "firmware/kernels/window.h"

namespace npu {

// The positions that an average's divisor counts along one axis.
struct CountedRange {
  int64_t first = 0;
  int64_t last = 0;
};

struct PoolShape {
  Window window;
  CountedRange counted_rows;
  CountedRange counted_columns;
  // Bounds on the values as they are stored.
  float minimum = 0;
  float maximum = 0;
  // An integer average is taken of stored values less `input_offset`, and has `output_offset`
  // added. With a scale it is a float product with ties to even; with 0, ties go away from zero.
  int32_t input_offset = 0;
  int32_t output_offset = 0;
  float scale = 0;
};

struct PoolKernels {
  // Does output rows of blocked tensors. Rows count on through all images of all blocks. The
  // workspace holds an input row.
  using Pool = void (*)(const PoolShape&, const std::byte* input, std::byte* output,
                        std::byte* workspace, int64_t first_row, int64_t last_row);
  struct ByType {
    Pool bytes;
    Pool words;
    Pool floats;
  };

  ByType maximum;
  ByType average;
};

}  // namespace npu
