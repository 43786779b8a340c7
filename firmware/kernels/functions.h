// SPDX-License-Identifier: MIT
#pragma once

// Elementary functions of float32 vectors, for *.vector.cpp files. They are good to a few units in
// the last place (erf to 4e-7), and keep NaN.

#include "firmware/kernels/rows.h"

namespace npu {
namespace {

// The coefficients start with the constant one.
template <class... Rest>
NPU_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return floats(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, floats(first));
  }
}

// exp(x) = 2^power * (1 + excess)
struct SplitExponential {
  Int32s power;
  Floats excess;
};

// For |x| < 2^21.
NPU_INLINE SplitExponential split_exponential(Floats x) {
  // Adding this leaves the nearest integer in the low bits.
  const Floats shifter = floats(0x1.8p23F);
  const Floats shifted = hn::MulAdd(x, floats(1.44269504F), shifter);
  const Floats power = shifted - shifter;
  // ln 2 in two parts, of which the first multiplies exactly.
  Floats rest = hn::NegMulAdd(power, floats(0.693359375F), x);
  rest = hn::NegMulAdd(power, floats(-2.12194440e-4F), rest);
  const Floats series =
      polynomial(rest, 1 / 2.F, 1 / 6.F, 1 / 24.F, 1 / 120.F, 1 / 720.F, 1 / 5040.F);
  const Int32s low_bits = hn::BitCast(kFull<int32_t>, shifted) & integers(0x7FFFFF);
  return {low_bits - integers(0x400000), hn::MulAdd(rest * rest, series, rest)};
}

// For -126 <= power <= 127.
NPU_INLINE Floats power_of_two(Int32s power) {
  const auto biased = hn::BitCast(kFull<uint32_t>, power + integers(127));
  return hn::BitCast(kFull<float>, hn::ShiftLeft<23>(biased));
}

NPU_INLINE Floats exponential(Floats x) {
  const auto [power, excess] = split_exponential(bounded(x, floats(-105), floats(89)));
  // Two factors reach both infinity and the subnormal numbers.
  const Int32s half = hn::ShiftRight<1>(power);
  return (excess + floats(1)) * power_of_two(half) * power_of_two(power - half);
}

// Right for x <= 20, and the value at 20 above that.
NPU_INLINE Floats exponential_minus_one(Floats x) {
  const auto [power, excess] = split_exponential(bounded(x, floats(-20), floats(20)));
  const Floats scale = power_of_two(power);
  return hn::MulAdd(scale, excess, scale - floats(1));
}

NPU_INLINE Floats logistic(Floats x) {
  return floats(1) / (floats(1) + exponential(hn::Neg(x)));
}

NPU_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats grown = exponential_minus_one(x + x);
  return grown / (grown + floats(2));
}

// ln(1 + exp(x)), by ln(1 + t) = 2 artanh(t / (2 + t)).
NPU_INLINE Floats softplus(Floats x) {
  const Floats tail = exponential(hn::Neg(hn::Abs(x)));
  const Floats ratio = tail / (tail + floats(2));
  const Floats series =
      polynomial(ratio * ratio, 2, 2 / 3.F, 2 / 5.F, 2 / 7.F, 2 / 9.F, 2 / 11.F, 2 / 13.F);
  return hn::MulAdd(ratio, series, hn::IfThenElseZero(x > floats(0), x));
}

// Taylor's series near zero, and formula 7.1.26 of Abramowitz and Stegun elsewhere.
NPU_INLINE Floats error_function(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats square = x * x;
  const Floats near = x * floats(1.12837917F) *
                      polynomial(square, 1, -1 / 3.F, 1 / 10.F, -1 / 42.F, 1 / 216.F, -1 / 1320.F);
  const Floats t = floats(1) / hn::MulAdd(size, floats(0.3275911F), floats(1));
  const Floats factor =
      t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  const auto [power, excess] = split_exponential(hn::Neg(hn::Min(square, floats(20))));
  const Floats far = hn::NegMulAdd(factor, (excess + floats(1)) * power_of_two(power), floats(1));
  return hn::IfThenElse(size > floats(0.5F), hn::CopySign(far, x), near);
}

}  // namespace
}  // namespace npu
