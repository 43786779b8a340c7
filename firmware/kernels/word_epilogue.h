// SPDX-License-Identifier: MIT
#pragma once

// From the 64-bit sums of an int16 layer to stored values. For *.vector.cpp files.

#include "firmware/kernels/epilogue.h"

namespace npu {
namespace {

// A block's even lanes and its odd lanes.
struct WideSums {
  Int64s halves[2];

  NPU_INLINE WideSums operator+(const WideSums& other) const {
    return {{halves[0] + other.halves[0], halves[1] + other.halves[1]}};
  }
};

NPU_INLINE WideSums widen_sums(Int32s sums) {
  const Int64s pairs = hn::BitCast(kFull<int64_t>, sums);
  return {{hn::ShiftRight<32>(hn::ShiftLeft<32>(pairs)), hn::ShiftRight<32>(pairs)}};
}

// Equals rescale_wide() in fixed_point.h, within `lowest` and `highest`.
NPU_INLINE_IF_NATIVE Int64s rescale_wide(const WordScales<kLanes>& scales, int half, Int64s sums,
                                         Int64s lowest, Int64s highest) {
  const auto load = [&](const int64_t* lanes) {
    return hn::LoadU(kFull<int64_t>, lanes + half * kLanes / 2);
  };
  const auto factor = hn::BitCast(kFull<uint32_t>, load(scales.factor));
  const auto times_factor = [&](auto lower_halves) {
    return hn::BitCast(kFull<int64_t>,
                       hn::MulEven(hn::BitCast(kFull<uint32_t>, lower_halves), factor));
  };
  sums += load(scales.bias);
  const Int64s product =
      times_factor(sums) +
      hn::ShiftLeft<32>(times_factor(hn::ShiftRight<32>(hn::BitCast(kFull<uint64_t>, sums))));
  const Int64s halves = product >> load(scales.shift);
  return hn::Min(hn::Max(hn::ShiftRight<1>(halves + hn::Set(kFull<int64_t>, 1)), lowest), highest);
}

// For the rare layers with an int32 bias, or from ONNX.
[[gnu::noinline]] inline void finish_words_singly(const WordOutput& output,
                                                  const WordScales<kLanes>& scales,
                                                  const WideSums& sums, int16_t* words) {
  const Spilled<uint64_t> halves[] = {Spilled<uint64_t>(sums.halves[0]),
                                      Spilled<uint64_t>(sums.halves[1])};
  for (int lane = 0; lane < kLanes; ++lane) {
    const int at = even_lanes_first(kLanes, lane);
    const auto sum = static_cast<int64_t>(halves[lane % 2].lanes[lane / 2] + scales.bias[at]);
    const auto factor = static_cast<int32_t>(scales.factor[at]);
    // A float is exact wherever the clamp lets it through.
    float value =
        output.rounding == WordRounding::Twice
            ? static_cast<float>(rescale(static_cast<int32_t>(sum),
                                         {factor, static_cast<int32_t>(scales.shift[at])}))
            : __builtin_rintf(static_cast<float>(sum) * __builtin_bit_cast(float, factor));
    value += static_cast<float>(output.zero_point);
    value = value > output.minimum ? value : output.minimum;
    words[lane] = static_cast<int16_t>(value < output.maximum ? value : output.maximum);
  }
}

// Stores `count` pixels.
NPU_INLINE void finish_words(const WordOutput& output, const Header& header, const WideSums* sums,
                             int64_t count, int16_t* words) {
  const WordScales<kLanes>& scales = header.word_scales;
  const Int64s lowest = hn::Set(kFull<int64_t>, output.minimum - output.zero_point);
  const Int64s highest = hn::Set(kFull<int64_t>, output.maximum - output.zero_point);
  const Int32s zero_point = hn::Set(kFull<int32_t>, output.zero_point);
  const hn::FixedTag<int16_t, kLanes> narrow;
  for (int64_t pixel = 0; pixel < count; ++pixel, words += kLanes) {
    if (output.rounding != WordRounding::Wide) {
      finish_words_singly(output, scales, sums[pixel], words);
      continue;
    }
    const Int64s even = rescale_wide(scales, 0, sums[pixel].halves[0], lowest, highest);
    const Int64s odd = rescale_wide(scales, 1, sums[pixel].halves[1], lowest, highest);
    const Int32s lanes = hn::OddEven(hn::BitCast(kFull<int32_t>, hn::ShiftLeft<32>(odd)),
                                     hn::BitCast(kFull<int32_t>, even));
    hn::StoreU(hn::DemoteTo(narrow, lanes + zero_point), narrow, words);
  }
}

}  // namespace
}  // namespace npu
