// SPDX-License-Identifier: MIT
// Quantises and dequantises tiles, and widens float16, with the results of the scalar functions.
#include "base/vector.h"
#include "tensor/kernels.h"
#include "tensor/unaligned.h"

namespace npu::tiling {
namespace {

// Adding this leaves a small float's nearest integer, ties to even, in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;
constexpr int32_t kRounderBits = 0x4b40'0000;
// Small enough for that, and far past any stored value.
constexpr float kSaturated = 0x1p21F;

template <class Stored, bool kQuantize, int kCount>
struct Scaler {
  using Reals = hn::FixedTag<float, kCount>;
  using Integers = hn::Rebind<int32_t, Reals>;
  using Values = hn::Rebind<Stored, Reals>;

  static HWY_INLINE hn::Vec<Values> quantize(hn::Vec<Reals> real, hn::Vec<Reals> scale,
                                             hn::Vec<Integers> zero_point) {
    auto steps = Div(real, scale);
    steps = IfThenZeroElse(IsNaN(steps), steps);
    steps = Clamp(steps, Set(Reals(), -kSaturated), Set(Reals(), kSaturated));
    const auto rounded = BitCast(Integers(), Add(steps, Set(Reals(), kRounder)));
    const auto stored = Add(rounded, Sub(zero_point, Set(Integers(), kRounderBits)));
    return DemoteTo(Values(), Clamp(stored, Set(Integers(), hwy::LimitsMin<Stored>()),
                                    Set(Integers(), hwy::LimitsMax<Stored>())));
  }

  static HWY_INLINE void convert(const Cursor& row, int64_t column, hn::Vec<Reals> scale,
                                 hn::Vec<Integers> zero_point) {
    if constexpr (kQuantize) {
      const auto real = load(Reals(), row.source + column * sizeof(float));
      store(Values(), quantize(real, scale, zero_point), row.destination + column * sizeof(Stored));
    } else {
      const auto stored =
          PromoteTo(Integers(), load(Values(), row.source + column * sizeof(Stored)));
      store(Reals(), Mul(ConvertTo(Reals(), Sub(stored, zero_point)), scale),
            row.destination + column * sizeof(float));
    }
  }

  // The last vector of a row overlaps the one before.
  static void run(const Transform& transform, const Loop rows, const Loop columns,
                  const Cursor at) {
    if constexpr (kCount > 1) {
      using Narrower = Scaler<Stored, kQuantize, (kCount > 4 ? 4 : 1)>;
      if (columns.extent < kCount) return Narrower::run(transform, rows, columns, at);
    }
    const float* scales = transform.scales;
    const int32_t* zero_points = transform.zero_points;
    const int64_t last = columns.extent - kCount;
    for (int64_t index = 0; index < rows.extent; ++index) {
      const Cursor row = advanced(at, rows.step, index);
      if (columns.step.scale == 0) {
        const auto scale = Set(Reals(), scales[row.scale]);
        const auto zero_point = Set(Integers(), zero_points[row.scale]);
        for (int64_t column = 0; column < last; column += kCount) {
          convert(row, column, scale, zero_point);
        }
        convert(row, last, scale, zero_point);
        continue;
      }
      for (int64_t start = 0; start < columns.extent; start += kCount) {
        const int64_t column = HWY_MIN(start, last);
        convert(row, column, LoadU(Reals(), scales + row.scale + column),
                LoadU(Integers(), zero_points + row.scale + column));
      }
    }
  }
};

template <class Stored, bool kQuantize>
void scale(const Transform& transform, const Tile& tile, const Cursor& at) {
  Loop rows = tile.rows;
  Loop columns = tile.columns;
  if (rows.step.source == columns.extent * columns.step.source &&
      rows.step.destination == columns.extent * columns.step.destination &&
      rows.step.scale == columns.extent * columns.step.scale) {
    columns.extent *= rows.extent;
    rows.extent = 1;
  }
  Scaler<Stored, kQuantize, kLanes>::run(transform, rows, columns, at);
}

template <int kCount>
void widen(const Transform& transform, const Tile& tile, const Cursor& at) {
  const int64_t columns = tile.columns.extent;
  if constexpr (kCount > 1) {
    if (columns < kCount) return widen<1>(transform, tile, at);
  }
  const hn::FixedTag<float, kCount> reals;
  const hn::Rebind<int32_t, decltype(reals)> words;
  const hn::Rebind<uint16_t, decltype(reals)> halves;
  for (int64_t index = 0; index < tile.rows.extent; ++index) {
    const Cursor row = advanced(at, tile.rows.step, index);
    for (int64_t start = 0; start < columns; start += kCount) {
      const int64_t column = HWY_MIN(start, columns - kCount);
      const auto bits = PromoteTo(words, load(halves, row.source + column * sizeof(uint16_t)));
      const auto magnitude = And(bits, Set(words, 0x7fff));
      const auto normal = Add(hn::ShiftLeft<13>(magnitude), Set(words, 112 << 23));
      const auto subnormal = BitCast(words, Mul(ConvertTo(reals, magnitude), Set(reals, 0x1p-24F)));
      const auto finite = IfThenElse(Lt(magnitude, Set(words, 0x400)), subnormal, normal);
      const auto infinite =
          IfThenZeroElse(Lt(magnitude, Set(words, 0x7c00)), Set(words, 0xff << 23));
      const auto sign = hn::ShiftLeft<16>(Xor(bits, magnitude));
      store(words, Or(Or(finite, infinite), sign), row.destination + column * sizeof(float));
    }
  }
}

constexpr ScaleKernels kKernels{
    {scale<int8_t, true>, scale<uint8_t, true>, scale<int16_t, true>, scale<uint16_t, true>},
    {scale<int8_t, false>, scale<uint8_t, false>, scale<int16_t, false>, scale<uint16_t, false>},
    widen<kLanes>};

}  // namespace
}  // namespace npu::tiling

namespace npu {
template <>
const tiling::ScaleKernels Compiled<tiling::ScaleKernels, kIsa>::kernels = tiling::kKernels;
}  // namespace npu
