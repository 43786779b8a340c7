// SPDX-License-Identifier: MIT
#include "firmware/kernels/fixed_point.h"

#include <cmath>

namespace npu {

Multiplier quantize_multiplier(double real) {
  constexpr Multiplier kLargest{INT32_MAX, 30};
  if (!(real > 0)) return {};
  if (std::isinf(real)) return kLargest;
  int shift = 0;
  int64_t value = std::llround(std::frexp(real, &shift) * 0x1p31);
  if (value == int64_t{1} << 31) {
    value /= 2;
    ++shift;
  }
  if (shift < -31) return {};
  return shift > kLargest.shift ? kLargest : Multiplier{static_cast<int32_t>(value), shift};
}

}  // namespace npu
