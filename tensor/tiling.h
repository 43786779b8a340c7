// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/isa.h"
#include "tensor/data_type.h"
#include "tensor/shape.h"

// The inside of a Conversion: nests of strided loops, cut into tiles that fit the cache.
namespace npu::tiling {

// Distances in the source and the destination, in bytes, and in the list of scales.
struct Steps {
  int64_t source = 0;
  int64_t destination = 0;
  int64_t scale = 0;
};

struct Loop {
  int64_t extent = 1;
  Steps step;
};

// Rows and columns of cells. A cell is one element, or several that move as one.
struct Tile {
  Loop rows;
  Loop columns;
  int64_t cell = 0;     // bytes in the destination
  int64_t padding = 0;  // cells to zero after each row
};

struct Cursor {
  const std::byte* source;
  std::byte* destination;
  int64_t scale;
};

// What happens to each value.
struct Transform {
  DataType from;
  DataType to;
  Isa isa = Isa::Portable;
  const float* scales = nullptr;
  const int32_t* zero_points = nullptr;
};

using Kernel = void (*)(const Transform& transform, const Tile& tile, const Cursor& at);

inline constexpr int kMaxLoops = kMaxRank + 2;

// One loop nest.
struct Part {
  Kernel kernel = nullptr;
  Steps start;
  Tile tile;
  // These step from tile to tile, innermost first. Two of them may run along the tile's own rows
  // and columns, and their last tile is then as large as what remains of `rows` and `columns`.
  std::array<Loop, kMaxLoops> loops;
  int loop_count = 0;
  int row_loop = -1;
  int column_loop = -1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t tiles = 0;
  int64_t tiles_per_unit = 1;
  int64_t units = 0;
};

// `padding` elements are zeroed after each run of the loop with the smallest destination step.
Part make_part(const Transform& transform, Steps start, std::span<Loop> loops, int64_t padding);
void run_part(const Transform& transform, const Part& part, const Cursor& origin,
              int64_t first_unit, int64_t last_unit);

}  // namespace npu::tiling
