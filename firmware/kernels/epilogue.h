// SPDX-License-Identifier: MIT
#pragma once

// The end of every kernel: from sums to stored values. For *.vector.cpp files.

#include "base/primitives.h"
#include "firmware/kernels/requantizer.h"

namespace npu {
namespace {

using Scales = BlockScales<kLanes>;
using Header = BlockHeader<kLanes>;
static_assert(sizeof(Header) == kHeaderVectors * kVectorBytes);
static_assert(sizeof(Scales) == block_scales_bytes(kLanes));

// One block's scales in registers.
template <Scaling kScaling>
class Rescaler {
 public:
  NPU_INLINE explicit Rescaler(const Scales& scales)
      : even_multiplier_(load(scales.multiplier)),
        odd_multiplier_(load(scales.multiplier + kLanes / 2)),
        even_rounding_(load(scales.rounding)),
        odd_rounding_(load(scales.rounding + kLanes / 2)),
        right_shift_(load(scales.right_shift)),
        left_shift_(load(scales.left_shift)) {}

  // Equals rescale() in fixed_point.h, with two exceptions that no clamped result shows:
  // Rectified may be one too high below zero, and Any saturates near 2^28.
  NPU_INLINE_IF_NATIVE Int32s operator()(Int32s sums) const {
    if constexpr (kScaling == Scaling::Even) {
      const Floats product =
          hn::ConvertTo(kFull<float>, sums) * hn::BitCast(kFull<float>, even_multiplier_);
      return round_to_int(hn::Min(product, hn::Set(kFull<float>, 1 << 20)));
    }
    Int32s signs = sums;
    if constexpr (kScaling == Scaling::Any) {
      const auto enlarged = left_shift_ > hn::Zero(kFull<int32_t>);
      const Int32s bound = hn::Set(kFull<int32_t>, 1 << 30) >> left_shift_;
      const Int32s bounded = hn::Min(hn::Max(sums, hn::Neg(bound)), bound);
      signs = hn::IfThenZeroElse(enlarged, sums);
      sums = hn::IfThenElse(enlarged, bounded << left_shift_, sums);
    }
    return upper_halves(
               product(sums, signs, even_multiplier_, even_rounding_),
               product(odd_lanes(sums), odd_lanes(signs), odd_multiplier_, odd_rounding_)) >>
           right_shift_;
  }

 private:
  template <class Lane>
  NPU_INLINE static Vector<Lane> load(const Lane* lanes) {
    return hn::LoadU(kFull<Lane>, lanes);
  }

  NPU_INLINE static Int64s product(Int32s sums, Int32s signs, Int64s multiplier, Int64s rounding) {
    const Int64s rounded = hn::MulEven(sums, hn::BitCast(kFull<int32_t>, multiplier)) + rounding;
    if constexpr (kScaling == Scaling::Rectified) return rounded;
    return rounded - (hn::BitCast(kFull<int64_t>, signs) & hn::Set(kFull<int64_t>, 0x80000000));
  }

  Int64s even_multiplier_;
  Int64s odd_multiplier_;
  Int64s even_rounding_;
  Int64s odd_rounding_;
  Int32s right_shift_;
  Int32s left_shift_;
};

#if defined(__AVX2__)
// Needs a RoundingDown.
template <Scaling kScaling>
  requires(kScaling == Scaling::SplitRectified || kScaling == Scaling::SplitReducing)
class Rescaler<kScaling> {
 public:
  NPU_INLINE explicit Rescaler(const Scales& scales)
      : high_(load(scales, 0)),
        low_(load(scales, 1)),
        above_zero_(load(scales, 2)),
        below_zero_(load(scales, 3)) {}

  NPU_INLINE Int32s operator()(Int32s sums) const {
    const Floats values = hn::ConvertTo(kFull<float>, sums);
    // A whole number clamps to one end or the other.
    const Floats rounding = kScaling == Scaling::SplitRectified
                                ? above_zero_
                                : hn::Min(hn::Max(values, below_zero_), above_zero_);
    return floor_to_int(
        multiply_add_down(values, high_, multiply_add_down(values, low_, rounding)));
  }

 private:
  NPU_INLINE static Floats load(const Scales& scales, int vector) {
    return hn::LoadU(kFull<float>, reinterpret_cast<const float*>(&scales) + vector * kLanes);
  }

  Floats high_;
  Floats low_;
  Floats above_zero_;
  Floats below_zero_;
};
#endif

// Four pixels of sums, as the bytes that are stored.
template <Scaling kScaling>
NPU_INLINE_IF_NATIVE UInt8s requantize(const Rescaler<kScaling>& rescale, ByteOutput output,
                                       Int32s first, Int32s second, Int32s third, Int32s fourth) {
  constexpr bool kClamps = kScaling != Scaling::Rectified && kScaling != Scaling::SplitRectified;
  const UInt8s bytes = pack_pixels<kClamps>(rescale(first), rescale(second), rescale(third),
                                            rescale(fourth), output.zero_point);
  if constexpr (!kClamps) return bytes;
  return hn::Min(hn::Max(bytes, hn::Set(kFull<uint8_t>, output.minimum)),
                 hn::Set(kFull<uint8_t>, output.maximum));
}

// Calls visit.operator()<scaling>().
template <class Visit>
NPU_INLINE void with_scaling(Scaling scaling, const Visit& visit) {
  if constexpr (has_split_scaling(kIsa)) {
    if (scaling == Scaling::SplitRectified)
      return visit.template operator()<Scaling::SplitRectified>();
    if (scaling == Scaling::SplitReducing)
      return visit.template operator()<Scaling::SplitReducing>();
  }
  if (scaling == Scaling::Rectified) return visit.template operator()<Scaling::Rectified>();
  if (scaling == Scaling::Reducing) return visit.template operator()<Scaling::Reducing>();
  if (scaling == Scaling::Even) return visit.template operator()<Scaling::Even>();
  visit.template operator()<Scaling::Any>();
}

// Nearly every block has one of these, so they get kernels of their own.
constexpr bool is_usual(Scaling scaling) {
  if (kIsa == Isa::Portable) return false;
  if (!has_split_scaling(kIsa)) return scaling != Scaling::Any;
  return scaling == Scaling::SplitRectified || scaling == Scaling::SplitReducing ||
         scaling == Scaling::Even;
}

class FloatClamp {
 public:
  NPU_INLINE FloatClamp(float minimum, float maximum)
      : minimum_(hn::Set(kFull<float>, minimum)), maximum_(hn::Set(kFull<float>, maximum)) {}

  // A NaN stays one.
  NPU_INLINE_IF_NATIVE Floats operator()(Floats values) const {
    return bounded(values, minimum_, maximum_);
  }

 private:
  Floats minimum_;
  Floats maximum_;
};

// Stores the first `count` pixels of four.
NPU_INLINE void store_pixels(UInt8s pixels, int64_t count, uint8_t* destination) {
  if (count >= 4) [[likely]] {
    hn::StoreU(pixels, kFull<uint8_t>, destination);
    return;
  }
  const Spilled<uint8_t> bytes(pixels);
  for (int pixel = 0; pixel < 3; ++pixel) {
    if (pixel < count)
      std::memcpy(destination + pixel * kLanes, bytes.lanes + pixel * kLanes, kLanes);
  }
}

}  // namespace
}  // namespace npu
