// SPDX-License-Identifier: MIT
#include "tensor/tiling.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "tensor/kernels.h"

namespace npu::tiling {
namespace {

constexpr int64_t kTileBytes = 32 << 10;
// Longer runs are rows in their own right.
constexpr int64_t kLargestCell = 256;
// What starting a tile costs, as the bytes that could be moved in that time.
constexpr int64_t kTileOverheadBytes = 256;

Steps times(const Steps& step, int64_t count) {
  return {step.source * count, step.destination * count, step.scale * count};
}

bool continues(const Loop& inner, const Loop& outer) {
  const Steps end = times(inner.step, inner.extent);
  return outer.step.source == end.source && outer.step.destination == end.destination &&
         outer.step.scale == end.scale;
}

// The fewest loops that do the same work, the destination's innermost first.
std::span<Loop> simplify(std::span<Loop> loops, bool keep_innermost) {
  std::sort(loops.begin(), loops.end(), [](const Loop& left, const Loop& right) {
    return left.step.destination < right.step.destination;
  });
  size_t count = keep_innermost ? 1 : 0;
  for (const Loop& loop : loops.subspan(count)) {
    if (loop.extent == 1) continue;
    if (count > 0 && continues(loops[count - 1], loop)) {
      loops[count - 1].extent *= loop.extent;
    } else {
      loops[count++] = loop;
    }
  }
  return loops.first(count);
}

Loop take(std::span<Loop>& loops, size_t index) {
  const Loop taken = loops[index];
  for (; index > 0; --index) loops[index] = loops[index - 1];
  loops = loops.subspan(1);
  return taken;
}

// Columns run along the destination. Rows run along the source, unless columns do that too.
Loop take_rows(std::span<Loop>& loops, const Loop& columns) {
  size_t closest = 0;
  for (size_t index = 1; index < loops.size(); ++index) {
    if (loops[index].step.source < loops[closest].step.source) closest = index;
  }
  const bool crosses = loops[closest].step.source < columns.step.source;
  return take(loops, crosses || loops[closest].extent > loops[0].extent ? closest : 0);
}

int64_t power_of_two_below(int64_t value) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(value, 1)));
}

// Cuts the tile down to about `cells`: square where it transposes, else as wide as can be.
void fit(Tile& tile, int64_t cells) {
  int64_t columns = cells;
  if (tile.rows.extent > 1 && tile.rows.step.source < tile.columns.step.source) {
    const int64_t side = int64_t{1} << std::bit_width<uint64_t>(cells) / 2;
    columns = std::max(side, cells / tile.rows.extent);
  }
  if (tile.columns.extent > columns) tile.columns.extent = power_of_two_below(columns);
  const int64_t rows = cells / (tile.columns.extent + tile.padding);
  if (tile.rows.extent > rows) tile.rows.extent = power_of_two_below(rows);
}

int64_t nearest_step(const Loop& loop) {
  return std::min(loop.step.source, loop.step.destination);
}

// Keeps short steps innermost, so that neighbouring tiles share cache lines and pages.
int insert_loop(Part& part, const Loop& loop) {
  int position = part.loop_count++;
  for (; position > 0 && nearest_step(part.loops[position - 1]) > nearest_step(loop); --position) {
    part.loops[position] = part.loops[position - 1];
  }
  part.loops[position] = loop;
  if (part.row_loop >= position) ++part.row_loop;
  part.tiles *= loop.extent;
  return position;
}

int insert_tile_loop(Part& part, const Loop& tile_side, int64_t extent) {
  if (tile_side.extent == extent) return -1;
  return insert_loop(
      part, {divide_up(extent, tile_side.extent), times(tile_side.step, tile_side.extent)});
}

using Position = std::array<int64_t, kMaxLoops>;

Tile tile_at(const Part& part, const Position& position) {
  Tile tile = part.tile;
  if (part.row_loop >= 0) {
    const int64_t left = part.rows - position[part.row_loop] * tile.rows.extent;
    tile.rows.extent = std::min(tile.rows.extent, left);
  }
  if (part.column_loop >= 0) {
    const int64_t left = part.columns - position[part.column_loop] * tile.columns.extent;
    if (left > tile.columns.extent) tile.padding = 0;
    tile.columns.extent = std::min(tile.columns.extent, left);
  }
  return tile;
}

}  // namespace

Part make_part(const Transform& transform, Steps start, std::span<Loop> loops, int64_t padding) {
  Part part{.start = start, .tile = {.cell = transform.to.bytes(), .padding = padding}, .tiles = 1};
  Tile& tile = part.tile;
  loops = simplify(loops, padding > 0);

  const bool moves = change_between(transform.from, transform.to) == Change::Move;
  int64_t source_cell = transform.from.bytes();
  if (moves && padding == 0 && !loops.empty() && loops[0].step.source == tile.cell &&
      loops[0].step.destination == tile.cell && loops[0].extent * tile.cell <= kLargestCell) {
    source_cell = tile.cell *= take(loops, 0).extent;
  }
  tile.columns = loops.empty() ? Loop{1, {source_cell, tile.cell}} : take(loops, 0);
  tile.rows = loops.empty() ? Loop{1, times(tile.columns.step, tile.columns.extent + padding)}
                            : take_rows(loops, tile.columns);
  part.rows = tile.rows.extent;
  part.columns = tile.columns.extent;
  fit(tile, moves ? std::max<int64_t>(kTileBytes / tile.cell, 1) : kStagedElements);
  part.kernel = choose_kernel(transform, tile);

  for (const Loop& loop : loops) insert_loop(part, loop);
  part.row_loop = insert_tile_loop(part, tile.rows, part.rows);
  part.column_loop = insert_tile_loop(part, tile.columns, part.columns);

  const int64_t tile_bytes =
      tile.rows.extent * (tile.columns.extent + padding) * std::max(tile.cell, source_cell);
  part.tiles_per_unit = divide_up(kTileBytes, tile_bytes + kTileOverheadBytes);
  part.units = divide_up(part.tiles, part.tiles_per_unit);
  return part;
}

void run_part(const Transform& transform, const Part& part, const Cursor& origin,
              int64_t first_unit, int64_t last_unit) {
  Cursor at = advanced(origin, part.start, 1);
  if (part.tiles == 1 && first_unit < last_unit) {
    run_tile(part.kernel, transform, part.tile, at);
    return;
  }
  const int64_t first = first_unit * part.tiles_per_unit;
  const int64_t last = std::min(part.tiles, last_unit * part.tiles_per_unit);
  Position position{};
  for (int64_t rest = first, loop = 0; rest > 0; rest /= part.loops[loop++].extent) {
    position[loop] = rest % part.loops[loop].extent;
    at = advanced(at, part.loops[loop].step, position[loop]);
  }
  for (int64_t tile = first; tile < last; ++tile) {
    if (tile > first) {
      int loop = 0;
      for (; position[loop] + 1 == part.loops[loop].extent; position[loop++] = 0) {
        at = advanced(at, part.loops[loop].step, -position[loop]);
      }
      ++position[loop];
      at = advanced(at, part.loops[loop].step, 1);
    }
    run_tile(part.kernel, transform, tile_at(part, position), at);
  }
}

}  // namespace npu::tiling
