// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace npu {

// Each takes `rows` dense rows of `depth` values, and touches nothing outside them.
struct SoftmaxKernels {
  using Rows = void (*)(const float* input, float* output, int64_t rows, int64_t depth, float beta);
  Rows probabilities;
  Rows logarithms;
};

}  // namespace npu
