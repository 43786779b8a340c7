// SPDX-License-Identifier: MIT
#include "firmware/kernels/depthwise.h"

#include "firmware/kernels/epilogue.h"

namespace npu {
namespace {

constexpr int kStripPixels = 4;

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

// Calls visit.operator()<strip>() for a window that has one.
template <class Visit>
NPU_INLINE void with_strip(const Sweep& sweep, const Visit& visit) {
  if (sweep.taps == 3) {
    if (sweep.stride == 1) return visit.template operator()<DepthwiseStrip{3, 1}>();
    return visit.template operator()<DepthwiseStrip{3, 2}>();
  }
  if (sweep.stride == 1) return visit.template operator()<DepthwiseStrip{5, 1}>();
  visit.template operator()<DepthwiseStrip{5, 2}>();
}

void convolve_bytes(const DepthwiseShape& shape, const DepthwiseWork& work) {
  const RoundingDown rounding(shape.bytes.scaling != Scaling::Even);
  with_strip(shape.window.columns, [&]<DepthwiseStrip kStrip>() {
    if (shape.parts == 1) return convolve_strips<kStrip, 1>(shape, work);
    convolve_strips<kStrip, 2>(shape, work);
  });
}

// One row of float outputs, and the input rows that its window finds inside the image.
struct FloatRow {
  const float* input;
  int64_t row_step;
  int64_t rows;
  const float* weights;
  Floats bias;
  FloatClamp clamp;
  float* output;
};

NPU_INLINE Floats pixel_at(const float* row, int64_t column) {
  return hn::Load(kFull<float>, row + column * kLanes);
}

NPU_INLINE void convolve_pixel(const FloatRow& row, const Sweep& columns, int64_t column) {
  const int64_t first = columns.taps_below(column, 0);
  const int64_t last = columns.taps_below(column, columns.input);
  Floats sum = row.bias;
  for (int64_t line = 0; line < row.rows; ++line) {
    for (int64_t tap = first; tap < last; ++tap) {
      sum = hn::MulAdd(
          pixel_at(row.input + line * row.row_step, columns.start(column) + tap * columns.dilation),
          pixel_at(row.weights, line * columns.taps + tap), sum);
    }
  }
  hn::Store(row.clamp(sum), kFull<float>, row.output + column * kLanes);
}

// Each input pixel is loaded once for all the outputs that it serves.
template <DepthwiseStrip kStrip, int kPixels, bool kAtEdge>
NPU_INLINE void convolve_pixels(const FloatRow& row, const Sweep& columns, int64_t column) {
  Floats sums[kPixels];
#pragma GCC unroll 8
  for (Floats& sum : sums) sum = row.bias;
  const int64_t start = columns.start(column);
  for (int64_t line = 0; line < row.rows; ++line) {
    const float* input = row.input + line * row.row_step;
#pragma GCC unroll 20
    for (int at = 0; at < (kPixels - 1) * kStrip.stride + kStrip.size; ++at) {
      if (kAtEdge && static_cast<uint64_t>(start + at) >= static_cast<uint64_t>(columns.input)) {
        continue;
      }
      const Floats value = pixel_at(input, start + at);
#pragma GCC unroll 8
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int tap = at - pixel * kStrip.stride;
        if (tap < 0 || tap >= kStrip.size) continue;
        sums[pixel] =
            hn::MulAdd(value, pixel_at(row.weights, line * kStrip.size + tap), sums[pixel]);
      }
    }
  }
#pragma GCC unroll 8
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    hn::Store(row.clamp(sums[pixel]), kFull<float>, row.output + (column + pixel) * kLanes);
  }
}

template <DepthwiseStrip kStrip, int kPixels>
NPU_INLINE void convolve_row(const FloatRow& row, const Sweep& columns) {
  for (int64_t next = 0; next < columns.output; next += kPixels) {
    const int64_t column = next + kPixels > columns.output ? columns.output - kPixels : next;
    if (columns.start(column) >= 0 &&
        columns.start(column + kPixels - 1) + kStrip.size <= columns.input) {
      convolve_pixels<kStrip, kPixels, false>(row, columns, column);
    } else {
      convolve_pixels<kStrip, kPixels, true>(row, columns, column);
    }
  }
}

template <class Convolve>
NPU_INLINE void for_each_row(const DepthwiseShape& shape, const DepthwiseWork& work,
                             const Convolve& convolve) {
  const Sweep rows = shape.window.rows;
  const Sweep columns = shape.window.columns;
  const FloatClamp clamp(shape.minimum, shape.maximum);
  for (int64_t block = 0; block < work.blocks; ++block) {
    const auto* packed = reinterpret_cast<const float*>(work.packed + block * shape.block_bytes);
    const auto* input = reinterpret_cast<const float*>(work.input + block * work.input_step);
    auto* output = reinterpret_cast<float*>(work.output + block * work.output_step);
    for (int64_t row = work.first_row; row < work.last_row; ++row) {
      const int64_t first = rows.taps_below(row, 0);
      const int64_t count = rows.taps_below(row, rows.input) - first;
      const int64_t input_row = count > 0 ? rows.start(row) + first * rows.dilation : 0;
      convolve(FloatRow{input + input_row * columns.input * kLanes,
                        rows.dilation * columns.input * kLanes, count,
                        packed + (1 + first * columns.taps) * kLanes, pixel_at(packed, 0), clamp,
                        output + row * columns.output * kLanes},
               columns);
    }
  }
}

void convolve_floats(const DepthwiseShape& shape, const DepthwiseWork& work) {
  const Sweep& sweep = shape.window.columns;
  const bool has_strip = kIsa != Isa::Portable && (sweep.taps == 3 || sweep.taps == 5) &&
                         sweep.stride <= 2 && sweep.dilation == 1 && sweep.output >= 3;
  if (!has_strip) {
    for_each_row(shape, work, [](const FloatRow& row, const Sweep& columns) {
      for (int64_t column = 0; column < columns.output; ++column)
        convolve_pixel(row, columns, column);
    });
    return;
  }
  with_strip(sweep, [&]<DepthwiseStrip kStrip>() {
    for_each_row(shape, work, [](const FloatRow& row, const Sweep& columns) {
      if (columns.output == 8 || columns.output > 12) return convolve_row<kStrip, 8>(row, columns);
      if (columns.output % 3 != 0) return convolve_row<kStrip, 4>(row, columns);
      convolve_row<kStrip, 3>(row, columns);
    });
  });
}

}  // namespace

template <>
const DepthwiseKernels Compiled<DepthwiseKernels, kIsa>::kernels = {convolve_bytes,
                                                                    convolve_floats};

}  // namespace npu
