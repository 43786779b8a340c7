// SPDX-License-Identifier: MIT
#include "firmware/kernels/staging.h"

#include "base/primitives.h"

namespace npu {
namespace {

// Touches only `count` bytes of each side.
template <int kWidth = kVectorBytes>
NPU_INLINE void copy_flipped(const uint8_t* source, uint8_t* destination, int64_t count,
                             uint8_t flip) {
  if (count < kWidth) {
    if constexpr (kWidth > 1) copy_flipped<kWidth / 2>(source, destination, count, flip);
    return;
  }
  const hn::FixedTag<uint8_t, kWidth> tag;
  const auto copy = [&](int64_t at) {
    hn::StoreU(hn::LoadU(tag, source + at) ^ hn::Set(tag, flip), tag, destination + at);
  };
  for (int64_t at = 0; at < count - kWidth; at += kWidth) copy(at);
  copy(count - kWidth);
}

void pad_rows(const PaddingShape& given, const std::byte* input, std::byte* output,
              int64_t first_row, int64_t last_row) {
  const PaddingShape shape = given;
  const UInt8s padding = hn::BitCast(kFull<uint8_t>, hn::Set(kFull<uint32_t>, shape.fill));
  int64_t image = first_row < shape.output_rows ? 0 : first_row / shape.output_rows;
  int64_t row = first_row - image * shape.output_rows;
  for (int64_t index = first_row; index < last_row; ++index) {
    auto* line = reinterpret_cast<uint8_t*>(output) + index * shape.output_pitch;
    const auto fill = [&](int64_t from, int64_t to) {
      for (; from < to; from += kVectorBytes) hn::StoreU(padding, kFull<uint8_t>, line + from);
    };
    const int64_t source_row = row - shape.rows_before;
    if (source_row < 0 || source_row >= shape.input_rows || shape.copied == 0) {
      fill(0, shape.width);
    } else {
      fill(0, shape.before);
      copy_flipped(reinterpret_cast<const uint8_t*>(input) +
                       (image * shape.input_rows + source_row) * shape.input_pitch,
                   line + shape.before, shape.copied, shape.flip);
      fill(shape.before + shape.copied, shape.width);
    }
    if (++row == shape.output_rows) {
      row = 0;
      ++image;
    }
  }
}

void copy_bytes(const std::byte* source, std::byte* destination, int64_t count, uint8_t flip) {
  copy_flipped(reinterpret_cast<const uint8_t*>(source), reinterpret_cast<uint8_t*>(destination),
               count, flip);
}

void sum_weights(const std::byte* vectors, int64_t step, int64_t count, int32_t* sums) {
  const Int32s ones = hn::Set(kFull<int32_t>, 0x01010101);
  Int32s total = hn::LoadU(kFull<int32_t>, sums);
  for (int64_t index = 0; index < count; ++index) {
    total +=
        dot4(hn::Zero(kFull<int32_t>), ones,
             hn::Load(kFull<int32_t>, reinterpret_cast<const int32_t*>(vectors + index * step)));
  }
  hn::StoreU(total, kFull<int32_t>, sums);
}

}  // namespace

template <>
const StagingKernels Compiled<StagingKernels, kIsa>::kernels = {pad_rows, copy_bytes, sum_weights};

}  // namespace npu
