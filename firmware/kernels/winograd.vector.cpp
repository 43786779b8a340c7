// SPDX-License-Identifier: MIT
#include "firmware/kernels/winograd.h"

#include "firmware/kernels/epilogue.h"

namespace npu {
namespace {

template <int kCount>
struct Line {
  Floats at[kCount];
};

NPU_INLINE Floats load(const float* lanes) {
  return hn::Load(kFull<float>, lanes);
}

NPU_INLINE Line<4> weight_terms(const Line<3>& taps) {
  const Floats half = hn::Set(kFull<float>, 0.5F);
  const Floats ends = taps.at[0] + taps.at[2];
  return {taps.at[0], (ends + taps.at[1]) * half, (ends - taps.at[1]) * half, taps.at[2]};
}

NPU_INLINE Line<4> input_terms(const Line<4>& pixels) {
  const auto& [first, second, third, fourth] = pixels.at;
  return {first - third, second + third, third - second, second - fourth};
}

NPU_INLINE Line<2> outputs_of(const Line<4>& terms) {
  const auto& [first, second, third, fourth] = terms.at;
  return {first + second + third, second - third - fourth};
}

// Transforms the rows of get(row, column) and then the columns, into put(row, column, value).
template <int kFrom, int kTo, class Get, class Put>
NPU_INLINE void transform(Line<kTo> (*change)(const Line<kFrom>&), const Get& get, const Put& put) {
  Line<kFrom> columns[kTo];
#pragma GCC unroll 4
  for (int row = 0; row < kFrom; ++row) {
    Line<kFrom> line;
#pragma GCC unroll 4
    for (int column = 0; column < kFrom; ++column) line.at[column] = get(row, column);
    const Line<kTo> changed = change(line);
#pragma GCC unroll 4
    for (int column = 0; column < kTo; ++column) columns[column].at[row] = changed.at[column];
  }
#pragma GCC unroll 4
  for (int column = 0; column < kTo; ++column) {
    const Line<kTo> changed = change(columns[column]);
#pragma GCC unroll 4
    for (int row = 0; row < kTo; ++row) put(row, column, changed.at[row]);
  }
}

NPU_INLINE auto store_terms(float* terms, int64_t step) {
  return [=](int row, int column, Floats term) {
    hn::Store(term, kFull<float>, terms + (4 * row + column) * step);
  };
}

// Calls visit(image, the row and the column of the first output, terms) for each patch.
template <class Visit>
NPU_INLINE void for_each_patch(const WinogradShape& shape, const Patches& patches,
                               const Visit& visit) {
  int64_t column = patches.first % shape.patch_columns;
  int64_t row = patches.first / shape.patch_columns % shape.patch_rows;
  int64_t image = patches.first / shape.patch_columns / shape.patch_rows;
  for (int64_t index = 0; index < patches.count; ++index) {
    visit(image, 2 * row, 2 * column, patches.terms + index * kLanes);
    if (++column < shape.patch_columns) continue;
    column = 0;
    if (++row < shape.patch_rows) continue;
    row = 0;
    ++image;
  }
}

NPU_INLINE bool within(int64_t position, int64_t extent) {
  return static_cast<uint64_t>(position) < static_cast<uint64_t>(extent);
}

void transform_weights(const float* taps, float* terms, int64_t term_step) {
  transform(
      weight_terms, [&](int row, int column) { return load(taps + (3 * row + column) * kLanes); },
      store_terms(terms, term_step));
}

void transform_inputs(const WinogradShape& shape, const float* plane, const Patches& patches) {
  const Sweep rows = shape.window.rows;
  const Sweep columns = shape.window.columns;
  const int64_t step = patches.term_step;
  for_each_patch(shape, patches, [&](int64_t image, int64_t top, int64_t left, float* terms) {
    top -= rows.before;
    left -= columns.before;
    const int64_t corner = (image * rows.input + top) * columns.input + left;
    const auto pixel = [&](int row, int column) {
      return load(plane + (corner + row * columns.input + column) * kLanes);
    };
    if (top >= 0 && left >= 0 && top + 4 <= rows.input && left + 4 <= columns.input) {
      return transform(input_terms, pixel, store_terms(terms, step));
    }
    const auto padded = [&](int row, int column) {
      return within(top + row, rows.input) && within(left + column, columns.input)
                 ? pixel(row, column)
                 : hn::Zero(kFull<float>);
    };
    transform(input_terms, padded, store_terms(terms, step));
  });
}

void transform_outputs(const WinogradShape& shape, const Patches& patches, const float* addend,
                       float* plane) {
  const int64_t height = shape.window.rows.output;
  const int64_t width = shape.window.columns.output;
  const int64_t step = patches.term_step;
  const FloatClamp clamp(shape.minimum, shape.maximum);
  for_each_patch(shape, patches, [&](int64_t image, int64_t top, int64_t left, const float* terms) {
    const auto term = [&](int row, int column) { return load(terms + (4 * row + column) * step); };
    transform(outputs_of, term, [&](int row, int column, Floats sum) {
      if (top + row >= height || left + column >= width) return;
      const int64_t at = ((image * height + top + row) * width + left + column) * kLanes;
      hn::Store(clamp(addend != nullptr ? sum + load(addend + at) : sum), kFull<float>, plane + at);
    });
  });
}

}  // namespace

template <>
const WinogradKernels Compiled<WinogradKernels, kIsa>::kernels = {
    transform_weights, transform_inputs, transform_outputs};

}  // namespace npu
