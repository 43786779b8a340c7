// SPDX-License-Identifier: MIT
#include "firmware/kernels/resize.h"

#include "firmware/kernels/epilogue.h"
#include "firmware/kernels/rows.h"

namespace npu {
namespace {

template <int kTaps, class Term>
NPU_INLINE Floats blend(const Taps& taps, Term term) {
  Floats sum = term(0) * floats(taps.weights[0]);
#pragma GCC unroll 4
  for (int tap = 1; tap < kTaps; ++tap) sum += term(tap) * floats(taps.weights[tap]);
  return sum;
}

template <int kTaps>
void blend_floats(const ResizeRow row) {
  auto* blended = static_cast<float*>(row.workspace);
  const Taps vertical = *row.vertical;
  for (int64_t at = 0; at < row.input_width * kLanes; at += kLanes) {
    const auto term = [&](int tap) NPU_INLINE_LAMBDA {
      return load_lanes(static_cast<const float*>(row.inputs[tap]) + at);
    };
    store_lanes(blend<kTaps>(vertical, term), blended + at);
  }
  for (int64_t column = 0; column < row.output_width; ++column) {
    const Taps& taps = row.columns[column];
    const auto term = [&](int tap) NPU_INLINE_LAMBDA {
      return load_lanes(blended + int64_t{taps.positions[tap]} * kLanes);
    };
    store_lanes(blend<kTaps>(taps, term), static_cast<float*>(row.output) + column * kLanes);
  }
}

void resize_floats(const ResizeRow& row) {
  row.taps == 2 ? blend_floats<2>(row) : blend_floats<kMaxTaps>(row);
}

NPU_INLINE Int32s input_pixel(const ResizeRow& row, int tap, int64_t column) {
  return load_pixel(static_cast<const uint8_t*>(row.inputs[tap]) + column * kLanes);
}

template <class Pixel>
NPU_INLINE void store_bytes(const ResizeRow& row, int16_t offset, Pixel pixel) {
  auto* output = static_cast<uint8_t*>(row.output);
  int64_t column = 0;
  for (; column + 4 <= row.output_width; column += 4) {
    const Taps* taps = row.columns + column;
    store_pixels(
        pack_pixels(pixel(taps[0]), pixel(taps[1]), pixel(taps[2]), pixel(taps[3]), offset), 4,
        output + column * kLanes);
  }
  for (; column < row.output_width; ++column) {
    store_lanes(pixel(row.columns[column]) + integers(offset), output + column * kLanes);
  }
}

// The four products are rounded and added in the reference's order.
void linear_uint8(const ResizeRow& given) {
  const ResizeRow row = given;
  auto* weighted = static_cast<float*>(row.workspace);
  const Floats upper = floats(row.vertical->weights[0]);
  const Floats lower = floats(row.vertical->weights[1]);
  for (int64_t column = 0; column < row.input_width; ++column) {
    float* pair = weighted + 2 * column * kLanes;
    store_lanes(hn::ConvertTo(kFull<float>, input_pixel(row, 0, column)) * upper, pair);
    store_lanes(hn::ConvertTo(kFull<float>, input_pixel(row, 1, column)) * lower, pair + kLanes);
  }
  store_bytes(row, 0, [&](const Taps& taps) NPU_INLINE_LAMBDA {
    const float* left = weighted + int64_t{taps.positions[0]} * 2 * kLanes;
    const float* right = weighted + int64_t{taps.positions[1]} * 2 * kLanes;
    const Floats left_weight = floats(taps.weights[0]);
    const Floats right_weight = floats(taps.weights[1]);
    return truncate_to_int(load_lanes(left) * left_weight +
                           load_lanes(left + kLanes) * left_weight +
                           load_lanes(right) * right_weight +
                           load_lanes(right + kLanes) * right_weight + floats(0.5F));
  });
}

NPU_INLINE Int32s between(Int32s first, Int32s second, int32_t fraction) {
  return hn::ShiftLeft<10>(first) + (second - first) * integers(fraction);
}

void linear_int8(const ResizeRow& given) {
  static_assert(kTapUnit == 1 << 10);
  const ResizeRow row = given;
  auto* blended = static_cast<int32_t*>(row.workspace);
  const int32_t fraction = row.vertical->fraction;
  for (int64_t column = 0; column < row.input_width; ++column) {
    store_lanes(between(input_pixel(row, 0, column), input_pixel(row, 1, column), fraction) -
                    integers(128 * kTapUnit),
                blended + column * kLanes);
  }
  store_bytes(row, 128, [&](const Taps& taps) NPU_INLINE_LAMBDA {
    const Int32s sum =
        between(load_lanes(blended + int64_t{taps.positions[0]} * kLanes),
                load_lanes(blended + int64_t{taps.positions[1]} * kLanes), taps.fraction);
    return hn::ShiftRight<20>(sum + integers(1 << 19) + hn::ShiftRight<31>(sum));
  });
}

}  // namespace

template <>
const ResizeKernels Compiled<ResizeKernels, kIsa>::kernels = {
    .floats = resize_floats,
    .linear_uint8 = linear_uint8,
    .linear_int8 = linear_int8,
};

}  // namespace npu
