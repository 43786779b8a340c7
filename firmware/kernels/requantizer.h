// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include "firmware/kernels/fixed_point.h"

namespace npu {

// How int32 sums become the bytes of Storage::Blocked. The first three round twice, exactly, and
// each is faster than the next.
enum class Scaling : uint8_t {
  // Every multiplier is below 1/2, the zero point is 0, and the range is all of [0, 255].
  Rectified,
  // Every multiplier is below 1/2.
  Reducing,
  Any,
  // A float product, with ties to even.
  Even,
};

// What all channels of an output share.
struct ByteOutput {
  Scaling scaling = Scaling::Any;
  uint8_t zero_point = 0;
  uint8_t minimum = 0;
  uint8_t maximum = 255;
};

// The scales of one block of channels. Both roundings are one shift of a 64-bit sum:
//   (sum * multiplier + 2^30 + 2^(30 + s) - (sum < 0 ? 2^31 : 0)) >> (31 + s), for s >= 1.
// Arrays of 64-bit values hold the even lanes and then the odd lanes.
template <int kLanes>
struct BlockScales {
  int64_t multiplier[kLanes];  // for Scaling::Even, its first half holds a float per lane
  int64_t rounding[kLanes];
  int32_t right_shift[kLanes];
  int32_t left_shift[kLanes];
};

constexpr int64_t block_scales_bytes(int lanes) {
  return lanes * static_cast<int64_t>(sizeof(BlockScales<1>));
}

// These fill in one lane of the BlockScales<lanes> at `scales`.
void set_scale(void* scales, int lanes, int lane, Multiplier multiplier);
void set_scale(void* scales, int lanes, int lane, float even);

constexpr bool is_reducing(Multiplier multiplier) {
  return multiplier.shift < 0 || multiplier.value == 0;
}

}  // namespace npu
