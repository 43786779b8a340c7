// SPDX-License-Identifier: MIT
#include "tensor/conversion.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "tensor/kernels.h"

namespace npu {
namespace {

using tiling::Loop;
using tiling::Steps;

constexpr int64_t kElementsPerUnit = 1024;
constexpr int64_t kGapsPerUnit = 256;

// One declared axis in one side's memory.
struct Placement {
  int64_t stride = 0;
  int64_t block = 0;
  int64_t stride_in_block = 0;

  int64_t offset(int64_t index) const {
    return block == 0 ? index * stride : index / block * stride + index % block * stride_in_block;
  }
};

// One declared axis on both sides.
struct Axis {
  int64_t extent = 0;
  Placement from;
  Placement to;
  bool scaled = false;

  Steps steps(int64_t index) const {
    return {from.offset(index), to.offset(index), scaled ? index : 0};
  }
  int64_t large_block() const { return std::max(from.block, to.block); }
  int64_t small_block() const {
    return from.block == 0 || to.block == 0 ? large_block() : std::min(from.block, to.block);
  }
  int64_t padding() const { return to.block == 0 ? 0 : round_up(extent, to.block) - extent; }
};

using Axes = std::array<Axis, kMaxRank>;

void place(Axes& axes, Placement Axis::* side, int rank, const Layout& layout,
           const Geometry& geometry) {
  for (int position = 0; position < rank; ++position) {
    (axes[layout.order[position]].*side).stride = geometry.strides[position];
  }
  if (layout.block == 0) return;
  (axes[layout.block_axis].*side).block = layout.block;
  (axes[layout.block_axis].*side).stride_in_block = geometry.strides[rank];
}

template <class Side>
Axes axes_of(const Shape& shape, const Side& from, const Side& to, int scale_axis) {
  Axes axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    axes[axis].extent = shape[axis];
    axes[axis].scaled = axis == scale_axis;
  }
  place(axes, &Axis::from, shape.rank(), from.format.layout, from.geometry);
  place(axes, &Axis::to, shape.rank(), to.format.layout, to.geometry);
  return axes;
}

// The loops over one stretch of each axis so far.
struct Nest {
  Steps start;
  std::array<Loop, tiling::kMaxLoops> loops;
  int count = 0;
  int64_t padding = 0;

  void add(int64_t extent, Steps step) { loops[count++] = {extent, step}; }
  Nest from(Steps offset) const {
    Nest nest = *this;
    nest.start = {start.source + offset.source, start.destination + offset.destination,
                  start.scale + offset.scale};
    return nest;
  }
};

// Calls `finish` for each nest. A blocked axis has up to three stretches: whole large blocks,
// whole small blocks, and an end that the destination's padding follows.
template <class Finish>
void for_each_nest(std::span<const Axis> axes, Nest nest, const Finish& finish) {
  for (; !axes.empty() && axes[0].large_block() == 0; axes = axes.subspan(1)) {
    nest.add(axes[0].extent, axes[0].steps(1));
  }
  if (axes.empty()) return finish(nest);

  const Axis& axis = axes[0];
  const int64_t large = axis.large_block();
  const int64_t small = axis.small_block();
  const int64_t small_end = (axis.extent - (axis.padding() > 0 ? 1 : 0)) / small * small;
  const int64_t large_end = small_end / large * large;
  if (large_end > 0) {
    Nest inner = nest;
    inner.add(large_end / large, axis.steps(large));
    if (large != small) inner.add(large / small, axis.steps(small));
    inner.add(small, axis.steps(1));
    for_each_nest(axes.subspan(1), inner, finish);
  }
  if (small_end > large_end) {
    Nest inner = nest.from(axis.steps(large_end));
    inner.add((small_end - large_end) / small, axis.steps(small));
    inner.add(small, axis.steps(1));
    for_each_nest(axes.subspan(1), inner, finish);
  }
  if (axis.extent > small_end) {
    Nest inner = nest.from(axis.steps(small_end));
    inner.add(axis.extent - small_end, axis.steps(1));
    inner.padding += axis.padding();
    for_each_nest(axes.subspan(1), inner, finish);
  }
}

bool blocks_nest(const Layout& from, const Layout& to) {
  if (from.block == 0 || to.block == 0 || from.block_axis != to.block_axis) return true;
  return from.block % to.block == 0 || to.block % from.block == 0;
}

int64_t product(const Geometry& geometry, int rank) {
  int64_t count = 1;
  for (int position = 0; position < rank; ++position) count *= geometry.extents[position];
  return count;
}

// The offset of the index-th combination of the first `rank` axes in memory.
int64_t offset_of(const Geometry& geometry, int rank, int64_t index) {
  int64_t offset = 0;
  for (int position = rank - 1; position > 0; --position) {
    offset += index % geometry.extents[position] * geometry.strides[position];
    index /= geometry.extents[position];
  }
  return offset + index * geometry.strides[0];
}

}  // namespace

Conversion::Conversion(const Shape& shape, const Format& from, const Format& to,
                       const Quantization* quantization, Isa isa)
    : shape_(shape),
      from_{from, geometry_of(from.type, shape, from.layout)},
      to_{to, geometry_of(to.type, shape, to.layout)},
      transform_{from.type, to.type, isa} {
  const tiling::Change change = tiling::change_between(from.type, to.type);
  if (change == tiling::Change::Quantize || change == tiling::Change::Dequantize) {
    if (quantization == nullptr || quantization->empty() || !suits(*quantization, shape)) {
      fail(Code::InvalidArgument, "cannot convert {} to {}: the tensor has no scale to do it by",
           to_string(from.type), to_string(to.type));
    }
    transform_.scales = quantization->scales.data();
    transform_.zero_points = quantization->zero_points.data();
    scale_axis_ = quantization->axis;
  }
  if (to_.geometry.size == 0) return;

  if (!from.type.fills_bytes()) {
    if (from != Format{from.type} || from != to) {
      fail(Code::Unsupported, "{} is packed within bytes, and can only be copied as declared",
           to_string(from.type));
    }
    shape_ = {to_.geometry.size};
    from_ = to_ = {{kUInt8}, geometry_of(kUInt8, shape_)};
    transform_ = {kUInt8, kUInt8, isa};
  }
  plan_parts();
  plan_gaps();
  single_tile_ = units_ == 1 && part_count_ == 1 && parts_[0].tiles == 1;
}

void Conversion::plan_parts() {
  if (!blocks_nest(from_.format.layout, to_.format.layout)) {
    element_units_ = divide_up(shape_.elements(), kElementsPerUnit);
    units_ = element_units_;
    return;
  }
  const Axes axes = axes_of(shape_, from_, to_, scale_axis_);
  for_each_nest(std::span(axes).first(shape_.rank()), {}, [this](Nest& nest) {
    tiling::Part& part = parts_[part_count_++];
    part = make_part(transform_, nest.start, std::span(nest.loops).first(nest.count), nest.padding);
    units_ += part.units;
  });
}

void Conversion::plan_gaps() {
  const Geometry& geometry = to_.geometry;
  int64_t packed = to_.format.type.bytes();
  gap_rank_ = geometry.rank;
  while (gap_rank_ > 0 && geometry.strides[gap_rank_ - 1] == packed) {
    packed *= geometry.extents[--gap_rank_];
  }
  if (gap_rank_ > 0) units_ += divide_up(product(geometry, gap_rank_), kGapsPerUnit);
}

void Conversion::run(const std::byte* source, std::byte* destination, int64_t first,
                     int64_t last) const {
  if (single_tile_ && first < last) {
    run_tile(parts_[0].kernel, transform_, parts_[0].tile, {source, destination, 0});
  } else {
    run_units(source, destination, first, last);
  }
}

// Out of line, so that a single tile does not pay for this function's frame.
[[gnu::noinline]] void Conversion::run_units(const std::byte* source, std::byte* destination,
                                             int64_t first, int64_t last) const {
  for (const tiling::Part& part : std::span(parts_).first(part_count_)) {
    if (first < part.units && last > 0) {
      run_part(transform_, part, {source, destination, 0}, std::max<int64_t>(first, 0),
               std::min(last, part.units));
    }
    first -= part.units;
    last -= part.units;
  }
  for (int64_t unit = std::max<int64_t>(first, 0); unit < last; ++unit) {
    if (unit < element_units_) {
      run_elements(source, destination, unit);
    } else {
      zero_gaps(destination, unit - element_units_);
    }
  }
}

void Conversion::run_elements(const std::byte* source, std::byte* destination, int64_t unit) const {
  const Axes axes = axes_of(shape_, from_, to_, scale_axis_);
  const int blocked = to_.format.layout.block_axis;
  tiling::Tile tile{.columns = {.step = {.destination = axes[blocked].to.stride_in_block}},
                    .cell = to_.format.type.bytes()};
  const tiling::Kernel kernel = choose_kernel(transform_, tile);

  const int64_t end = std::min(shape_.elements(), (unit + 1) * kElementsPerUnit);
  for (int64_t element = unit * kElementsPerUnit; element < end; ++element) {
    tiling::Cursor at{source, destination, 0};
    int64_t rest = element;
    for (int axis = shape_.rank() - 1; axis >= 0; rest /= shape_[axis--]) {
      const int64_t index = rest % shape_[axis];
      at = advanced(at, axes[axis].steps(index), 1);
      if (axis == blocked) tile.padding = index + 1 == shape_[axis] ? axes[axis].padding() : 0;
    }
    run_tile(kernel, transform_, tile, at);
  }
}

// A gap reaches from the end of one packed run to the start of the next.
void Conversion::zero_gaps(std::byte* destination, int64_t unit) const {
  const Geometry& geometry = to_.geometry;
  const int64_t run_bytes = gap_rank_ == geometry.rank
                                ? to_.format.type.bytes()
                                : geometry.extents[gap_rank_] * geometry.strides[gap_rank_];
  const int64_t end = std::min(product(geometry, gap_rank_), (unit + 1) * kGapsPerUnit);
  int64_t start = offset_of(geometry, gap_rank_, unit * kGapsPerUnit);
  for (int64_t run = unit * kGapsPerUnit; run < end; ++run) {
    const int64_t next = offset_of(geometry, gap_rank_, run + 1);
    std::memset(destination + start + run_bytes, 0, next - start - run_bytes);
    start = next;
  }
}

}  // namespace npu
