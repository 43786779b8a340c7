// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace npu {

// The integer arithmetic of TensorFlow Lite's reference kernels, one value at a time.

// value * 2^(shift - 31), where value is 0 or in [2^30, 2^31).
struct Multiplier {
  int32_t value = 0;
  int32_t shift = 0;
};

// For a real number that is not negative. The shift is kept within [-31, 30].
Multiplier quantize_multiplier(double real);

// (left * right) / 2^31, with ties rounded up.
[[gnu::always_inline]] constexpr int32_t multiply_q31(int32_t left, int32_t right) {
  if (left == INT32_MIN && right == INT32_MIN) return INT32_MAX;
  return static_cast<int32_t>((int64_t{left} * right + (1 << 30)) >> 31);
}

// value / 2^shift, with ties rounded away from zero.
[[gnu::always_inline]] constexpr int32_t rounding_shift(int32_t value, int shift) {
  if (shift == 0) return value;
  return static_cast<int32_t>((value + (int64_t{1} << (shift - 1)) - (value < 0 ? 1 : 0)) >> shift);
}

// Rounds twice. A left shift wraps, as it does in the reference.
[[gnu::always_inline]] constexpr int32_t rescale(int32_t value, Multiplier multiplier) {
  if (multiplier.shift > 0) return multiply_q31(value << multiplier.shift, multiplier.value);
  return rounding_shift(multiply_q31(value, multiplier.value), -multiplier.shift);
}

// The 64-bit sums of int16 layers take a multiplier cut to 16 bits, and are rounded once:
// (sum * value) / 2^shift, with ties rounded up.
[[gnu::always_inline]] constexpr Multiplier for_wide_sums(Multiplier multiplier) {
  return {multiplier.value < 0x7fff0000 ? (multiplier.value + 0x8000) >> 16 : 0x7fff,
          multiplier.shift < 14 ? 15 - multiplier.shift : 1};
}

[[gnu::always_inline]] constexpr int64_t rescale_wide(int64_t value, Multiplier multiplier) {
  const auto [factor, shift] = for_wide_sums(multiplier);
  const uint64_t product = static_cast<uint64_t>(value) * static_cast<uint64_t>(factor);
  return static_cast<int64_t>(product + (uint64_t{1} << (shift - 1))) >> shift;
}

}  // namespace npu
