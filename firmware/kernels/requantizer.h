// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include "base/isa.h"
#include "firmware/kernels/fixed_point.h"

namespace npu {

// How int32 sums become the bytes of Storage::Blocked. All but the last round twice, exactly.
enum class Scaling : uint8_t {
  // As the next two, in half the time, for multipliers that are all is_splittable().
  SplitRectified,
  SplitReducing,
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
//
// That is floor(sum * m + c), which two float multiply-adds give exactly if they round down:
//   floor(sum * high + (sum * low + c)), where m = high + low and high is a multiple of 2^-24.
// Until the result saturates, the sum is an exact float and the inner term lies in (-1, 1), so its
// rounding cannot cross a multiple of 2^-24; the outer rounding cannot cross an integer. A split
// scale holds floats: high and low in `multiplier`, and c for each sign in `rounding`.
//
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
void set_split_scale(void* scales, int lanes, int lane, Multiplier multiplier);

constexpr bool is_reducing(Multiplier multiplier) {
  return multiplier.shift < 0 || multiplier.value == 0;
}

// Only these can round floats down.
constexpr bool has_split_scaling(Isa isa) {
  return isa == Isa::Avx2 || isa == Isa::AvxVnni || isa == Isa::Avx512Vnni;
}

constexpr bool is_splittable(Multiplier multiplier) {
  return multiplier.value == 0 || (multiplier.shift < 0 && multiplier.shift >= -14);
}

// The position of a lane in an array of 64-bit values.
[[gnu::always_inline]] constexpr int even_lanes_first(int lanes, int lane) {
  return lane % 2 * (lanes / 2) + lane / 2;
}

enum class WordRounding : uint8_t { Twice, Wide, Even };

// What all channels of an int16 output share.
struct WordOutput {
  WordRounding rounding = WordRounding::Twice;
  int32_t zero_point = 0;
  int16_t minimum = 0;
  int16_t maximum = 0;
};

// What an int16 layer has in place of BlockScales. `factor` and `shift` are a Multiplier's for
// Twice, and the first holds a float's bits for Even. For Wide, the shift stops one bit short.
template <int kLanes>
struct WordScales {
  int64_t bias[kLanes];
  int64_t factor[kLanes];
  int64_t shift[kLanes];
};
static_assert(sizeof(WordScales<1>) == sizeof(BlockScales<1>));

// So many pairs of products of an int16 and a weight cannot overflow a 32-bit sum.
inline constexpr int64_t kSafeWordQuads = 128;

// What a layer holds for each block of output channels, ahead of its weights.
template <int kLanes>
struct BlockHeader {
  int32_t biases[kLanes];  // or floats
  alignas(4 * kLanes) Scaling scaling;
  union alignas(4 * kLanes) {
    BlockScales<kLanes> scales;
    WordScales<kLanes> word_scales;
  };
};

// Positions in a BlockHeader<lanes>, in vectors.
inline constexpr int kHeaderScaling = 1;
inline constexpr int kHeaderScales = 2;
inline constexpr int kHeaderVectors = sizeof(BlockHeader<4>) / 16;

}  // namespace npu
