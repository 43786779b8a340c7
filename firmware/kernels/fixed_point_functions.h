// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <limits>

#include "firmware/kernels/fixed_point.h"

namespace npu {

// Elementary functions in fixed point, with the steps and roundings of TensorFlow Lite's reference
// kernels. Qm has a sign, m integer bits, and the rest as fraction.

// `Value` is a `Lane` or a compiler vector of them, and `times` is their rounding Q0 product.
template <class Lane, class Value, Value (*times)(Value, Value)>
class FixedPointFunctions {
 public:
  // Qm, not positive -> Q0
  static Value exp(Value x, int integer_bits) {
    const int fraction = kFraction - integer_bits;
    const Value quarter = all(1 << (fraction - 2));
    const Value rest = (x & (quarter - 1)) - quarter;
    const Value quarters = rest - x;
    Value result = exp_near_zero(rest << integer_bits);
    // exp(-1/4), exp(-1/2), ... exp(-16)
    constexpr int32_t kFactors[] = {1672461947, 1302514674, 790015084, 290630308,
                                    39332535,   720401,     242};
    for (int bit = 0; bit < 7 && bit - 2 < integer_bits; ++bit) {
      const Value scaled = times(result, constant(kFactors[bit]));
      result = (quarters & (quarter << bit)) != 0 ? scaled : result;
    }
    if (integer_bits > 5) result = x < all(-(32 << fraction)) ? all(0) : result;
    return x == 0 ? all(kOne) : result;
  }

  // 1 / (1 + x): Q0, not negative -> Q0
  static Value reciprocal_of_one_plus(Value x) { return shift_up(two_over_one_plus(x), 1); }

  // Qm -> Q0
  static Value logistic(Value x, int integer_bits) {
    const Value upper = reciprocal_of_one_plus(exp(x < 0 ? x : -x, integer_bits));
    return x == 0 ? all(kHalf) : x > 0 ? upper : kOne - upper;
  }

  // Qm -> Q0
  static Value tanh(Value x, int integer_bits) {
    const Value decay = exp(x < 0 ? x : -x, integer_bits + 1);
    const Value upper = shift_up(two_over_one_plus(decay) - all(kOneInQ2), 2);
    return x == 0 ? all(0) : x > 0 ? upper : -upper;
  }

  // x * 2^bits, saturating.
  static Value shift_up(Value x, int bits) {
    const Value limit = all(kOne >> bits);
    return x > limit ? all(kOne) : x < -limit ? all(-kOne - 1) : x << bits;
  }

 private:
  static constexpr int kFraction = std::numeric_limits<Lane>::digits;
  static constexpr Lane kOne = std::numeric_limits<Lane>::max();
  static constexpr Lane kHalf = 1 << (kFraction - 1);
  static constexpr Lane kOneInQ2 = 1 << (kFraction - 2);

  static Value all(int32_t value) { return Value{} + static_cast<Lane>(value); }
  [[gnu::always_inline]] static Value constant(int32_t in_32_bits) {
    constexpr int kDropped = 31 - kFraction;
    return all((in_32_bits + (1 << kDropped >> 1)) >> kDropped);
  }

  // x / 2^bits with ties rounded up, which is away from zero for all that we pass.
  static Value shift_down(Value x, int bits) { return (x + all(1 << (bits - 1))) >> bits; }

  // For x in [-1/4, 0): a Taylor series around -1/8.
  static Value exp_near_zero(Value x) {
    const Value at_centre = constant(1895147668);
    const Value third = constant(715827883);
    const Value offset = x + all(1 << (kFraction - 3));
    const Value square = times(offset, offset);
    const Value cube = times(square, offset);
    const Value tail = times(shift_down(times(square, square), 2) + cube, third) + square;
    const Value change = times(at_centre, offset + shift_down(tail, 1));
    return change > kOne - at_centre ? all(kOne) : at_centre + change;
  }

  // Q0 -> Q2, by Newton's method from 48/17 - 32/17 * d.
  static Value two_over_one_plus(Value x) {
    const Value divisor = (x >> 1) + kHalf;
    Value estimate = constant(1515870810) + times(divisor, constant(-1010580540));
    for (int step = 0; step < 3; ++step) {
      estimate += shift_up(times(estimate, kOneInQ2 - times(divisor, estimate)), 2);
    }
    return estimate;
  }
};

using Q31 = FixedPointFunctions<int32_t, int32_t, multiply_q31>;

// 1 / x, for a positive x in Qm.
Multiplier reciprocal(int32_t x, int integer_bits);

// 1 / sqrt(x), for an integer that is not negative; 0 counts as 1.
Multiplier inverse_square_root(int32_t x);

// Q12, at least 1 -> Q5
int32_t logarithm(int32_t x);

}  // namespace npu
