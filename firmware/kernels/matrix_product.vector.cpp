// SPDX-License-Identifier: MIT
#include "firmware/kernels/matrix_product.h"

#include "firmware/kernels/rows.h"

namespace npu {
namespace {

// As many as leave the sums in registers.
constexpr int kMostVectors = kIsa == Isa::Avx512Vnni || kIsa == Isa::NeonDot ? 4 : 2;

NPU_INLINE Floats accumulate(Floats sum, Floats left, Floats right) {
  return hn::MulAdd(left, right, sum);
}

NPU_INLINE Int32s accumulate(Int32s sum, Int32s left, Int32s right) {
  return dot4(sum, left, right);
}

template <class Quad, int kVectors>
void multiply_tile(const ProductTile& tile) {
  const auto* panel = reinterpret_cast<const Quad*>(tile.panel);
  const int64_t quads = tile.quads;
  // Missing rows repeat the first, and are not stored.
  const Quad* rows[kProductTileRows];
  Vector<Quad> sums[kProductTileRows][kVectors];
#pragma GCC unroll 8
  for (int row = 0; row < kProductTileRows; ++row) {
    rows[row] =
        reinterpret_cast<const Quad*>(tile.left + (row < tile.rows ? row : 0) * tile.left_stride);
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; ++vector) {
      if constexpr (hwy::IsFloat<Quad>()) {
        sums[row][vector] = floats(0);
      } else {
        sums[row][vector] =
            integers(rows[row][quads]) + load_lanes(panel + (quads * kVectors + vector) * kLanes);
      }
    }
  }
  for (int64_t quad = 0; quad < quads; ++quad, panel += kVectors * kLanes) {
    Vector<Quad> rights[kVectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; ++vector) {
      rights[vector] = load_lanes(panel + vector * kLanes);
    }
#pragma GCC unroll 8
    for (int row = 0; row < kProductTileRows; ++row) {
      const Vector<Quad> left = hn::Set(kFull<Quad>, rows[row][quad]);
#pragma GCC unroll 4
      for (int vector = 0; vector < kVectors; ++vector) {
        sums[row][vector] = accumulate(sums[row][vector], left, rights[vector]);
      }
    }
  }
  constexpr int kColumns = kVectors * kLanes;
  const bool whole = tile.rows == kProductTileRows && tile.columns == kColumns;
  Quad partial[kProductTileRows][kColumns];
  std::byte* output = whole ? tile.output : reinterpret_cast<std::byte*>(partial);
  const int64_t stride = whole ? tile.output_stride : int64_t{sizeof partial[0]};
#pragma GCC unroll 8
  for (int row = 0; row < kProductTileRows; ++row) {
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; ++vector) {
      store_lanes(sums[row][vector],
                  reinterpret_cast<Quad*>(output + row * stride) + vector * kLanes);
    }
  }
  for (int64_t row = 0; !whole && row < tile.rows; ++row) {
    std::memcpy(tile.output + row * tile.output_stride, partial[row], tile.columns * sizeof(Quad));
  }
}

template <class Quad, int kVectors = kMostVectors>
void multiply(const ProductTile& tile) {
  if constexpr (kVectors > 1) {
    if (tile.vectors < kVectors) return multiply<Quad, kVectors - 1>(tile);
  }
  multiply_tile<Quad, kVectors>(tile);
}

}  // namespace

template <>
const ProductKernels Compiled<ProductKernels, kIsa>::kernels = {
    .most_vectors = kMostVectors,
    .floats = multiply<float>,
    .bytes = multiply<int32_t>,
};

}  // namespace npu
