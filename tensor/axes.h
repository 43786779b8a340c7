// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/layout.h"

// Named axes, and the layouts that are told by them. `axes` is a capital letter for each declared
// axis, such as "NHWC", or empty where they are unknown. Unnamed axes of rank 2 count as "NC".
namespace npu {

// The names in capitals. Fails unless they are `rank` different letters.
std::string parse_axes(std::string_view names, int rank);

// An axis that the tensor lacks has extent 1.
struct NamedExtents {
  int64_t batch = 1;
  int64_t height = 1;
  int64_t width = 1;
  int64_t channels = 1;
  int64_t item_elements = 1;  // in one item of the batch
};

// Fails where the axes are unknown.
NamedExtents named_extents(const Shape& shape, std::string_view axes);

// Reads "declared", an order such as "NCHW", or a blocked order such as "NC16HW16" or "NCHW16c",
// in any letter case. N, D, H and W are passed over where the tensor lacks them.
Layout parse_layout(std::string_view name, int rank, std::string_view axes);
// "NHWC" or "NC16HW16", say, and "none" where the axes are unknown. Strides are not part of it.
std::string layout_name(const Layout& layout, int rank, std::string_view axes);

// A row is one step along H or, without that axis, along the last axis but one in memory.
Layout with_row_pitch(Layout layout, int rank, std::string_view axes, int64_t pitch);
Layout with_row_alignment(Layout layout, DataType type, const Shape& shape, std::string_view axes,
                          int64_t alignment);

// [N][ceil(C / block)][the other axes, in order][block]. A tensor stays as declared if it has no C
// axis, is an image of 1 or 3 channels, or has a sub-byte type.
Layout device_layout(DataType type, const Shape& shape, std::string_view axes, uint32_t block);

}  // namespace npu
