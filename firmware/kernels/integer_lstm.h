// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace npu {

// Lengths of arrays are padded to a multiple of this, which fills a vector of int16 on every CPU.
inline constexpr int64_t kLstmPadding = 32;

struct IntegerLstmKernels {
  // `matrix` is [rows / lanes][1 + quads][lanes] of 32 bits: a starting sum, then four weights at a
  // time. `values` has 4 * quads bytes.
  void (*multiply)(const int32_t* matrix, int64_t rows, int64_t quads, const uint8_t* values,
                   int32_t* sums);
  // From fixed point with `integer_bits` to Q0.
  using Activation = void (*)(const int16_t* input, int16_t* output, int64_t count,
                              int integer_bits);
  Activation logistic;
  Activation tanh;
};

}  // namespace npu
