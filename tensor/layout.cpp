// SPDX-License-Identifier: MIT
#include "tensor/layout.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace npu {
namespace {

Geometry extents_in_memory_order(const Shape& shape, const Layout& layout) {
  require(layout.block == 0 || layout.block_axis < shape.rank(), Code::InvalidArgument,
          "the layout has blocks on axis {}, but the tensor has rank {}", int{layout.block_axis},
          shape.rank());
  Geometry geometry;
  unsigned seen = 0;
  for (; geometry.rank < shape.rank(); ++geometry.rank) {
    const int axis = layout.order[geometry.rank];
    require(axis < shape.rank() && (seen >> axis & 1) == 0, Code::InvalidArgument,
            "the layout's order must list each of the tensor's {} axes once", shape.rank());
    seen |= 1U << axis;
    const bool blocked = layout.block != 0 && axis == layout.block_axis;
    geometry.extents[geometry.rank] = blocked ? divide_up(shape[axis], layout.block) : shape[axis];
  }
  if (layout.block != 0) geometry.extents[geometry.rank++] = layout.block;
  return geometry;
}

}  // namespace

Geometry geometry_of(DataType type, const Shape& shape, const Layout& layout) {
  const bool empty = shape.elements() == 0;
  Geometry geometry = extents_in_memory_order(shape, layout);

  // One step along the current axis spans `count` units: elements, or bytes once a stride is given.
  DataType unit = type;
  int64_t count = 1;
  for (int position = geometry.rank - 1; position >= 0; --position) {
    const int64_t packed = packed_bytes(unit, count);
    const int64_t given = layout.strides[position];
    if (given != 0) {
      require(given >= packed, Code::InvalidArgument,
              "a stride of {} bytes is too short: each step along that axis holds {} bytes", given,
              packed);
      unit = kUInt8;
      count = given;
    }
    const bool whole_bytes = count % 8 * unit.bits * unit.lanes % 8 == 0;
    geometry.strides[position] = whole_bytes ? std::max(given, packed) : 0;
    count = checked_multiply(count, std::max<int64_t>(geometry.extents[position], 1));
  }
  geometry.size = packed_bytes(unit, empty ? 0 : count);
  return geometry;
}

std::optional<Layout> layout_with_strides(DataType type, const Shape& shape,
                                          std::span<const int64_t> strides) {
  require(static_cast<int>(strides.size()) == shape.rank(), Code::InvalidArgument,
          "{} strides do not suit a tensor of rank {}", strides.size(), shape.rank());
  Layout layout;
  if (shape.elements() == 0) return layout;

  // The stride of an axis of extent 1 means nothing, so such an axis keeps its place.
  auto& order = layout.order;
  for (int outer = 0; outer < shape.rank(); ++outer) {
    for (int inner = outer + 1; inner < shape.rank(); ++inner) {
      if (shape[order[outer]] > 1 && shape[order[inner]] > 1 &&
          strides[order[inner]] > strides[order[outer]]) {
        std::swap(order[outer], order[inner]);
      }
    }
  }
  int64_t packed = packed_bytes(type, 1);
  for (int position = shape.rank() - 1; position >= 0; --position) {
    const int axis = order[position];
    if (shape[axis] == 1) continue;
    if (strides[axis] < packed) return std::nullopt;
    if (strides[axis] > packed || !type.fills_bytes()) layout.strides[position] = strides[axis];
    packed = checked_multiply(strides[axis], shape[axis]);
  }
  return layout;
}

}  // namespace npu
