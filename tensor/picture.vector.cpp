// SPDX-License-Identifier: MIT
// Colour conversion and filtering. No product is fused, so that all instruction sets agree.
#include "base/vector.h"
#include "tensor/picture_kernels.h"

namespace npu::pictures {
namespace {

using Floats = Vector<float>;

HWY_INLINE Floats all(float value) {
  return Set(kFull<float>, value);
}

template <int kByte>
HWY_INLINE Floats channel_of(Vector<uint32_t> pixels) {
  const auto channel = And(hn::ShiftRight<8 * kByte>(pixels), Set(kFull<uint32_t>, 255));
  return ConvertTo(kFull<float>, BitCast(kFull<int32_t>, channel));
}

HWY_INLINE Floats saturated(Floats levels) {
  return Min(Max(levels, all(0)), all(255));
}

// Saturating before the filter gives what resizing a converted frame would.
HWY_INLINE void to_rgb(const YuvMatrix& matrix, Floats& first, Floats& second, Floats& third) {
  const Floats luma = Mul(Max(Sub(first, all(matrix.black)), all(0)), all(matrix.luma_scale));
  const Floats u = Sub(second, all(128));
  const Floats v = Sub(third, all(128));
  first = saturated(Add(luma, Mul(v, all(matrix.red_v))));
  second = saturated(Add(luma, Add(Mul(u, all(matrix.green_u)), Mul(v, all(matrix.green_v)))));
  third = saturated(Add(luma, Mul(u, all(matrix.blue_u))));
}

HWY_INLINE void add_to(float* sums, Floats values) {
  Store(Add(Load(kFull<float>, sums), values), kFull<float>, sums);
}

template <bool kYuv>
void accumulate_as(const Samples& samples, const YuvMatrix matrix, float row_weight, Sums& sums) {
  const int width = samples.width;
  const int count = samples.taps * width;
  for (int column = 0; column < width; column += kLanes) {
    Floats first_sum = all(0);
    Floats second_sum = all(0);
    Floats third_sum = all(0);
    for (int index = column; index < count; index += width) {
      const auto pixels = Load(kFull<uint32_t>, samples.pixels + index);
      Floats first = channel_of<0>(pixels);
      Floats second = channel_of<1>(pixels);
      Floats third = channel_of<2>(pixels);
      if constexpr (kYuv) to_rgb(matrix, first, second, third);
      const Floats weight = Load(kFull<float>, samples.weights + index);
      first_sum = Add(first_sum, Mul(first, weight));
      second_sum = Add(second_sum, Mul(second, weight));
      third_sum = Add(third_sum, Mul(third, weight));
    }
    add_to(sums.channels[0] + column, Mul(first_sum, all(row_weight)));
    add_to(sums.channels[1] + column, Mul(second_sum, all(row_weight)));
    add_to(sums.channels[2] + column, Mul(third_sum, all(row_weight)));
  }
}

void accumulate(const Samples& samples, const YuvMatrix* matrix, float weight, Sums& sums) {
  if (matrix == nullptr) return accumulate_as<false>(samples, {}, weight, sums);
  accumulate_as<true>(samples, *matrix, weight, sums);
}

HWY_INLINE void store_level(Floats sum, int32_t* levels) {
  Store(ConvertTo(kFull<int32_t>, saturated(Add(sum, all(0.5F)))), kFull<int32_t>, levels);
}

void finish(Sums& sums, int width, const float* grey, Levels& levels) {
  for (int column = 0; column < width; column += kLanes) {
    Floats mix = all(0);
    for (int channel = 0; channel < 3; ++channel) {
      const Floats sum = Load(kFull<float>, sums.channels[channel] + column);
      Store(all(0), kFull<float>, sums.channels[channel] + column);
      if (grey == nullptr) {
        store_level(sum, levels.channels[channel] + column);
      } else {
        mix = Add(mix, Mul(sum, all(grey[channel])));
      }
    }
    if (grey != nullptr) store_level(mix, levels.channels[0] + column);
  }
}

constexpr Kernels kKernels{accumulate, finish};

}  // namespace
}  // namespace npu::pictures

namespace npu {
template <>
const pictures::Kernels Compiled<pictures::Kernels, kIsa>::kernels = pictures::kKernels;
}  // namespace npu
