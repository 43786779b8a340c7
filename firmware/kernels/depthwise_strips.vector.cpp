// SPDX-License-Identifier: MIT
// Depthwise convolution on the byte dot product.

#include "firmware/kernels/depthwise.h"

#include "firmware/kernels/epilogue.h"

namespace npu {
namespace {

// Reads the groups of a strip, with the zero point in place of what lies outside the image.
template <DepthwiseStrip kStrip>
class GroupReader {
  static constexpr int kGroups = kStrip.groups();

 public:
  NPU_INLINE_IF_NATIVE GroupReader(const DepthwiseShape& shape, int64_t column)
      : first_(column * kLanes),
        pitch_(shape.window.columns.input * kLanes),
        rows_(shape.window.rows.input),
        padding_(hn::Set(kFull<uint8_t>, shape.input_zero_point)) {
#pragma GCC unroll 4
    for (int group = 0; group < kGroups; ++group) {
      const int64_t start = column + group * kStrip.pitch();
      const uint32_t inside =
          first_bytes(shape.window.columns.input - start) & ~first_bytes(-start);
      inside_[group] =
          hn::MaskFromVec(hn::BitCast(kFull<uint8_t>, hn::Set(kFull<uint32_t>, inside)));
    }
  }

  NPU_INLINE_IF_NATIVE void read(const std::byte* image, int64_t row, Int32s* groups) const {
    const bool inside = static_cast<uint64_t>(row) < static_cast<uint64_t>(rows_);
#pragma GCC unroll 4
    for (int group = 0; group < kGroups; ++group) {
      UInt8s bytes = padding_;
      if (inside) [[likely]] {
        const UInt8s pixels =
            hn::LoadU(kFull<uint8_t>, reinterpret_cast<const uint8_t*>(image) + first_ +
                                          row * pitch_ + group * kStrip.pitch() * kLanes);
        bytes = hn::IfThenElse(inside_[group],
                               hn::BitCast(kFull<uint8_t>, interleave_pixels(pixels)), padding_);
      }
      groups[group] = hn::BitCast(kFull<int32_t>, bytes);
    }
  }

 private:
  NPU_INLINE static uint32_t first_bytes(int64_t count) {
    count = count < 0 ? 0 : count;
    return static_cast<uint32_t>((uint64_t{1} << (8 * (count < 4 ? count : 4))) - 1);
  }

  int64_t first_;
  int64_t pitch_;
  int64_t rows_;
  UInt8s padding_;
  hn::Mask<decltype(kFull<uint8_t>)> inside_[kGroups];
};

template <DepthwiseStrip kStrip, int kParts>
NPU_INLINE Int32s sum_window(const Int32s (&rows)[kStrip.size][kStrip.groups()], int pixel,
                             Int32s sum, const int32_t* weights) {
  constexpr int kProducts = kParts * kStrip.size * kStrip.spans();
  const int first_group = pixel * kStrip.stride / kStrip.pitch();
#pragma GCC unroll 20
  for (int index = 0; index < kProducts; ++index) {
    const int row = index / (kParts * kStrip.spans());
    const int span = index / kParts % kStrip.spans();
    const int vector = kStrip.weight_vector(index % kParts, row, pixel % kStrip.phases(), span);
    sum = dot4(sum, rows[row][first_group + span],
               hn::Load(kFull<int32_t>, weights + vector * kLanes));
  }
  return sum;
}

template <DepthwiseStrip kStrip, int kParts, class Finish>
NPU_INLINE void convolve_strip(const GroupReader<kStrip>& reader, const std::byte* image,
                               int64_t top, int64_t count, const Header& header,
                               const Finish& finish) {
  constexpr int kGroups = kStrip.groups();
  constexpr int kKept = kStrip.size - kStrip.stride;
  const auto* weights = reinterpret_cast<const int32_t*>(&header + 1);
  Int32s rows[kStrip.size][kGroups];
#pragma GCC unroll 4
  for (int row = 0; row < kKept; ++row) reader.read(image, top + row, rows[row + kStrip.stride]);

  for (int64_t done = 0; done < count; ++done, top += kStrip.stride) {
#pragma GCC unroll 16
    for (int index = 0; index < kKept * kGroups; ++index) {
      rows[index / kGroups][index % kGroups] =
          rows[index / kGroups + kStrip.stride][index % kGroups];
    }
#pragma GCC unroll 2
    for (int row = kKept; row < kStrip.size; ++row) reader.read(image, top + row, rows[row]);
    const Int32s bias = hn::Load(kFull<int32_t>, header.biases);
    finish(done, sum_window<kStrip, kParts>(rows, 0, bias, weights),
           sum_window<kStrip, kParts>(rows, 1, bias, weights),
           sum_window<kStrip, kParts>(rows, 2, bias, weights),
           sum_window<kStrip, kParts>(rows, 3, bias, weights));
  }
}

template <DepthwiseStrip kStrip, int kParts>
[[gnu::noinline]] void convolve_strips(const DepthwiseShape& given, const DepthwiseWork& task) {
  // Copies, which the stores cannot change.
  const DepthwiseShape shape = given;
  const DepthwiseWork work = task;
  const int64_t width = shape.window.columns.output;
  const int64_t top = shape.window.rows.start(work.first_row);

  for (int64_t block = 0; block < work.blocks; ++block) {
    const auto& header = *reinterpret_cast<const Header*>(work.packed + block * shape.block_bytes);
    const Scaling scaling = header.scaling;
    for (int64_t next = 0; next < width; next += kStripPixels) {
      // The last strip overlaps the one before, rather than being short.
      const int64_t column = next > 0 && next + kStripPixels > width ? width - kStripPixels : next;
      auto* output = reinterpret_cast<uint8_t*>(work.output) + block * work.output_step +
                     (work.first_row * width + column) * kLanes;
      const auto finish = [&](int64_t row, Int32s first, Int32s second, Int32s third,
                              Int32s fourth) __attribute__((always_inline)) {
        with_scaling(scaling, [&]<Scaling kScaling>() __attribute__((always_inline)) {
          store_pixels(requantize(Rescaler<kScaling>(header.scales), shape.bytes, first, second,
                                  third, fourth),
                       width, output + row * width * kLanes);
        });
      };
      convolve_strip<kStrip, kParts>(GroupReader<kStrip>(shape, shape.window.columns.start(column)),
                                     work.input + block * work.input_step, top,
                                     work.last_row - work.first_row, header, finish);
    }
  }
}

void convolve_bytes(const DepthwiseShape& shape, const DepthwiseWork& work) {
  const RoundingDown rounding(shape.bytes.scaling != Scaling::Even);
  with_strip(shape.window.columns, [&]<DepthwiseStrip kStrip>() {
    if (shape.parts == 1) return convolve_strips<kStrip, 1>(shape, work);
    convolve_strips<kStrip, 2>(shape, work);
  });
}

}  // namespace

template <>
const DepthwiseStripKernels Compiled<DepthwiseStripKernels, kIsa>::kernels = {convolve_bytes};

}  // namespace npu
