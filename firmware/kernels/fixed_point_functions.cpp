// SPDX-License-Identifier: MIT
#include "firmware/kernels/fixed_point_functions.h"

#include <algorithm>
#include <bit>

namespace npu {
namespace {

constexpr int32_t kSquareRootOfHalf = 1518500250;

int leading_zeros(int32_t x) {
  return std::countl_zero(static_cast<uint32_t>(x));
}

// The logarithm of r * 2^(1/4), for r in Q0 near 2^(-1/4), in Q6: a ratio of two polynomials.
int32_t logarithm_near_one(int32_t r) {
  constexpr int32_t kCentre = 1805811301;
  const auto mean = static_cast<int32_t>((int64_t{r} + kCentre + 1) / 2);
  const int32_t q = 2 * (r - kCentre);
  const int32_t square = multiply_q31(q, q);
  const int32_t numerator = multiply_q31(q, r) + multiply_q31(multiply_q31(q, square), 117049297);
  const int32_t denominator_less_one =
      multiply_q31(mean, 1057819769 + q + multiply_q31(127690142, square)) +
      multiply_q31(638450708, q);
  return multiply_q31(rounding_shift(numerator, 6),
                      Q31::reciprocal_of_one_plus(denominator_less_one));
}

}  // namespace

Multiplier reciprocal(int32_t x, int integer_bits) {
  const int zeros = leading_zeros(x);
  return {Q31::reciprocal_of_one_plus((x << zeros) & INT32_MAX), zeros - integer_bits};
}

Multiplier inverse_square_root(int32_t x) {
  if (x <= 1) return {INT32_MAX, 0};
  // Bring x into [2^27, 2^29) by powers of four.
  int shift = -11;
  for (; x >= 1 << 29; x /= 4) --shift;
  for (; x < 1 << 27; x *= 4) ++shift;
  // Newton's method in Q3.
  constexpr int32_t kOne = 1 << 28;
  const int32_t half = rounding_shift(x >> 1, 1);
  int32_t estimate = kOne;
  for (int step = 0; step < 5; ++step) {
    const int32_t cube = Q31::shift_up(multiply_q31(multiply_q31(estimate, estimate), estimate), 6);
    estimate = Q31::shift_up(multiply_q31(kOne + kOne / 2, estimate) - multiply_q31(half, cube), 3);
  }
  estimate = multiply_q31(estimate, kSquareRootOfHalf);
  return shift > 0 ? Multiplier{estimate << shift, 0} : Multiplier{estimate, shift};
}

int32_t logarithm(int32_t x) {
  constexpr int32_t kLogarithmOfTwo = 1488522236;
  constexpr int32_t kOneInQ6 = 1 << 25;
  // Of two ways to write x as r * 2^power, half a power apart, take that with r nearer 2^(-1/4).
  const int zeros = leading_zeros(x);
  const int32_t first = Q31::shift_up(multiply_q31(x << (zeros - 1), kSquareRootOfHalf), 1);
  const int32_t first_power = (12 - zeros) * kOneInQ6 + kOneInQ6 / 4;
  const int headroom = leading_zeros(multiply_q31(x, kSquareRootOfHalf)) - 1;
  const int32_t second = Q31::shift_up(x, headroom);
  const int32_t second_power = (12 - headroom) * kOneInQ6 - kOneInQ6 / 4;
  return Q31::shift_up(multiply_q31(std::max(first_power, second_power), kLogarithmOfTwo) +
                           logarithm_near_one(std::min(first, second)),
                       1);
}

}  // namespace npu
