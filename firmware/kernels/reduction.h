// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>

namespace npu {

// Rows of `width` consecutive elements, `stride` bytes apart.
struct Columns {
  const std::byte* source;
  int64_t rows;
  int64_t stride;
  int64_t width;
};

struct Normalization {
  bool standard;  // else by length
  float epsilon;
  const float* scale;   // or null
  const float* offset;  // or null
};

struct ReductionKernels {
  // These fold each column into its result, which already holds a value.
  using Fold = void (*)(const Columns&, float* results);
  using ByteFold = void (*)(const Columns&, int32_t* results);

  Fold sum, maximum, minimum, product;
  struct ByteFolds {
    ByteFold sum, maximum, minimum;
  } int8, uint8;

  void (*normalize)(const Normalization&, const float* input, float* output, int64_t count);
};

}  // namespace npu
