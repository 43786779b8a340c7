// SPDX-License-Identifier: MIT
#include "firmware/kernels/requantizer.h"

#include <cstring>

namespace npu {

void set_scale(void* scales, int lanes, int lane, Multiplier multiplier) {
  auto* wide = static_cast<int64_t*>(scales);
  auto* shifts = reinterpret_cast<int32_t*>(wide + 2 * lanes);
  const int position = even_lanes_first(lanes, lane);
  wide[position] = multiplier.value;
  if (is_reducing(multiplier)) {
    const int shift = multiplier.value == 0 ? 1 : -multiplier.shift;
    wide[lanes + position] = (int64_t{1} << 30) + (int64_t{1} << (30 + shift));
    shifts[lane] = shift - 1;
    shifts[lanes + lane] = 0;
  } else {
    // There is no second rounding. Doubling the sum moves the first into the upper half.
    wide[lanes + position] = int64_t{1} << 31;
    shifts[lane] = 0;
    shifts[lanes + lane] = multiplier.shift < 20 ? multiplier.shift + 1 : 20;
  }
}

void set_scale(void* scales, int /*lanes*/, int lane, float even) {
  std::memcpy(static_cast<char*>(scales) + lane * sizeof even, &even, sizeof even);
}

void set_split_scale(void* scales, int lanes, int lane, Multiplier multiplier) {
  const int shift = multiplier.value == 0 ? 1 : -multiplier.shift;
  const double half_step = 0.5 / (1 << shift);
  const double real = multiplier.value * 0x1p-30 * half_step;
  const double high =
      static_cast<double>((multiplier.value + (int64_t{64} << shift)) >> (7 + shift)) * 0x1p-24;
  for (const double value : {high, real - high, 0.5 + half_step, 0.5 - half_step}) {
    set_scale(scales, lanes, lane, static_cast<float>(value));
    lane += lanes;
  }
}

}  // namespace npu
