// SPDX-License-Identifier: MIT
#include "firmware/kernels/fixed_point.h"

#include <bit>
#include <cmath>

namespace npu {

Multiplier quantize_multiplier(double real) {
  constexpr Multiplier kLargest{INT32_MAX, 30};
  if (!(real > 0)) return {};
  if (std::isinf(real)) return kLargest;
  // As frexp and llround would, but quickly: a model has one of these for each channel.
  const auto bits = std::bit_cast<int64_t>(real);
  int shift = static_cast<int>(bits >> 52) - 1022;
  int64_t value = (((bits & ((int64_t{1} << 52) - 1)) | int64_t{1} << 52) + (1 << 21)) >> 22;
  if (value == int64_t{1} << 31) {
    value /= 2;
    ++shift;
  }
  if (shift < -31) return {};
  return shift > kLargest.shift ? kLargest : Multiplier{static_cast<int32_t>(value), shift};
}

}  // namespace npu
