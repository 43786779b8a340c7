// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>

#include "firmware/kernels/requantizer.h"

namespace npu {

struct FloatParameters {
  float minimum;
  float maximum;
  float alpha = 0;
  float beta = 0;
};

// A quantised type of 8 or 16 bits.
struct NarrowCoding {
  bool wide;
  bool is_signed;
  float scale;
  int32_t zero_point;
  int32_t lowest;
  int32_t highest;
};

// One multiplier in every lane of a BlockScales.
struct UniformScales {
  alignas(int64_t) std::byte bytes[block_scales_bytes(16)];
};

// Quantised bytes are read and written as unsigned: `flip` is 0x80 for int8.
struct ByteOperand {
  int32_t flip = 0;
  int32_t zero_point = 0;
};

// How int32 sums become quantised bytes.
struct ByteResult {
  ByteOutput output;
  uint8_t flip = 0;
  UniformScales scales;
};

struct ByteArithmetic {
  ByteOperand left;
  ByteOperand right;
  ByteResult result;
  // A sum is left_factor * left + right_sign * (right_gain * right), where the part in brackets
  // takes `right_scales` if `rescales_right`.
  int32_t left_factor = 0;
  int32_t right_gain = 0;
  int32_t right_sign = 1;
  bool rescales_right = false;
  UniformScales right_scales;
};

// left * left_factor + right * right_factor + offset, in fixed point. Its whole part is the result,
// unless its fraction is `doubtful` or less.
struct SumEstimate {
  int32_t fraction_bits = 0;
  int32_t left_flip = 0;
  int32_t right_flip = 0;
  int32_t left_factor = 0;
  int32_t right_factor = 0;
  int32_t offset = 0;
  int32_t doubtful = 0;
  ByteResult result;  // whose scales are not used
};

// What a comparison gives where the left side is below the right, and so on.
struct Relation {
  bool below;
  bool equal;
  bool above;
  bool unordered;
};

// Each works along `count` consecutive elements and touches no others.
struct ElementwiseKernels {
  using Unary = void (*)(const FloatParameters&, const float* input, float* output, int64_t count);
  using Binary = void (*)(const FloatParameters&, const float* left, const float* right,
                          float* output, int64_t count);
  using Bytes = void (*)(const ByteArithmetic&, const uint8_t* left, const uint8_t* right,
                         uint8_t* output, int64_t count);

  Unary clamp, absolute, negate, exp, sqrt, rsqrt, reciprocal, logistic, tanh, erf, gelu, gelu_tanh;
  Unary leaky_relu, hard_sigmoid, hard_swish, elu, softplus, floor, ceil, round_even, log;
  Binary add, subtract, multiply, divide, minimum, maximum, squared_difference, prelu, power;
  void (*compare)(Relation, const float* left, const float* right, uint8_t* output, int64_t count);

  // These wrap.
  using Words = void (*)(const int32_t* left, const int32_t* right, int32_t* output, int64_t count);
  Words add_words, subtract_words, multiply_words;
  void (*select_words)(const uint8_t* conditions, const int32_t* if_true, const int32_t* if_false,
                       int32_t* output, int64_t count);
  void (*scale_words)(float scale, const int32_t* input, float* output, int64_t count);

  void (*dequantize)(const NarrowCoding&, const std::byte* input, float* output, int64_t count);
  void (*quantize)(const NarrowCoding&, bool ties_to_even, const float* input, std::byte* output,
                   int64_t count);

  void (*requantize)(const ByteResult&, const int32_t* sums, uint8_t* output, int64_t count);

  // Every multiplier must be reducing.
  Bytes add_bytes, multiply_bytes;
  // The left side takes `right_scales` where it is not negative, and the product the result's.
  Bytes prelu_bytes;
  // Stops before the first vector that is partial or holds a doubt, and returns how far it came.
  int64_t (*estimate_sums)(const SumEstimate&, const uint8_t* left, const uint8_t* right,
                           uint8_t* output, int64_t count);
};

}  // namespace npu
