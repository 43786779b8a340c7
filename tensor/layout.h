// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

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
  // In bytes. Sub-byte types are packed, and a stride that is not whole bytes reads 0.
  std::array<int64_t, kMaxRank + 1> strides{};
  // In bytes, the padding after the last row included.
  int64_t size = 0;
};

// Fails for a layout that does not suit the shape, for strides that overlap, and on overflow.
Geometry geometry_of(DataType type, const Shape& shape, const Layout& layout = {});

// The layout that has these byte strides for the declared axes, as arrays elsewhere give them.
// Strides that run backwards, repeat elements or interleave axes have none.
std::optional<Layout> layout_with_strides(DataType type, const Shape& shape,
                                          std::span<const int64_t> strides);

// How a tensor is held in one piece of memory.
struct Format {
  DataType type;
  Layout layout;

  bool operator==(const Format&) const = default;
};

}  // namespace npu
