// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>

namespace npu {

inline constexpr int kProductTileRows = 6;

// Some rows of the left matrix times a panel of the right one. Both are in "quads" of four bytes:
// one float, or four steps of depth that are uint8 on the left and int8 on the right. The results
// are float or int32.
struct ProductTile {
  const std::byte* left;
  int64_t left_stride;
  int64_t rows;  // up to kProductTileRows
  // [quads][vectors] vectors. For bytes, each row and each column has one more quad, an int32 that
  // is added to its sums.
  const std::byte* panel;
  int64_t quads;
  int64_t vectors;
  int64_t columns;  // those that are stored
  std::byte* output;
  int64_t output_stride;
};

struct ProductKernels {
  int most_vectors;
  void (*floats)(const ProductTile&);
  void (*bytes)(const ProductTile&);
};

}  // namespace npu
