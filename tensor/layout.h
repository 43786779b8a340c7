// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>

#include "tensor/data_type.h"
#include "tensor/shape.h"

namespace npu {

// Where a tensor's elements lie in memory. The default is dense, in the declared order.
struct Layout {
  // The declared axes, outermost first. Entries past the rank are ignored.
  std::array<uint8_t, kMaxRank> order{0, 1, 2, 3, 4, 5, 6, 7};
  // With a block, that axis counts blocks, and a further, innermost axis runs through one block.
  uint8_t block_axis = 0;
  uint32_t block = 0;
  // In bytes, for each axis in memory order. 0 means packed against the axes inside it.
  std::array<int64_t, kMaxRank + 1> strides{};

  bool operator==(const Layout&) const = default;
};

// A layout worked out for one type and shape: the axes in memory order.
struct Geometry {
  int rank = 0;
  std::array<int64_t, kMaxRank + 1> extents{};
  std::array<int64_t, kMaxRank + 1> strides{};  // bytes
  int64_t size = 0;                             // bytes
};

// Fails for a layout that does not suit the shape, for strides that overlap, and on overflow.
Geometry geometry_of(DataType type, const Shape& shape, const Layout& layout = {});

// How a tensor is held in one piece of memory.
struct Format {
  DataType type;
  Layout layout;

  bool operator==(const Format&) const = default;
};

}  // namespace npu
