// SPDX-License-Identifier: MIT
#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "userspace/compiler/tflite/model_file.h"

namespace npu::tflite {
namespace {

// Pruning stops well short of this, and a small file must not be able to claim much memory.
constexpr int64_t kMostElementsPerValue = 200;

void require_sound(bool condition) {
  require(condition, Code::InvalidModel, "a sparse tensor's indices do not fit its shape or data");
}

template <class Table>
int64_t entry(const void* table, int64_t position) {
  const auto values = elements_of(static_cast<const Table*>(table)->values());
  require_sound(position >= 0 && std::cmp_less(position, values.size()));
  return values[position];
}

int64_t entry(schema::Indices type, const void* table, int64_t position) {
  require_sound(table != nullptr);
  if (type == schema::Indices::Int32Indices) return entry<schema::Int32Indices>(table, position);
  if (type == schema::Indices::Uint16Indices) return entry<schema::Uint16Indices>(table, position);
  require_sound(type == schema::Indices::Uint8Indices);
  return entry<schema::Uint8Indices>(table, position);
}

struct Level {
  const schema::SparseLevel* stored;
  int64_t extent;
  int64_t stride;  // in the dense tensor's elements
};

std::vector<Level> read_levels(const schema::Sparsity& sparsity, const Shape& shape) {
  const auto level_axes = elements_of(sparsity.level_axes());
  const auto block_axes = elements_of(sparsity.block_axes());
  const size_t count = shape.rank() + block_axes.size();
  require_sound(std::cmp_less_equal(block_axes.size(), shape.rank()) &&
                level_axes.size() == count && count_of(sparsity.levels()) == count);

  std::vector<Level> by_axis(count);
  for (size_t level = 0; level < count; ++level) {
    const size_t axis = level_axes[level];
    require_sound(axis < count && by_axis[axis].stored == nullptr);
    by_axis[axis].stored = sparsity.levels()->Get(level);
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    by_axis[axis].extent = shape[axis];
    by_axis[axis].stride = shape.product(axis + 1, shape.rank());
  }
  for (size_t i = 0; i < block_axes.size(); ++i) {
    require_sound(block_axes[i] >= 0 && block_axes[i] < shape.rank());
    Level& outer = by_axis[block_axes[i]];
    Level& inner = by_axis[shape.rank() + i];
    inner.extent = inner.stored->dense_extent();
    require_sound(inner.extent > 0 && outer.extent % inner.extent == 0);
    inner.stride = outer.stride;
    outer.extent /= inner.extent;
    outer.stride *= inner.extent;
  }
  std::vector<Level> levels;
  levels.reserve(count);
  for (const int32_t axis : level_axes) levels.push_back(by_axis[axis]);
  return levels;
}

// Calls `visit(position among the values, offset in the dense tensor)` for each stored value.
template <class Visit>
void walk(std::span<const Level> levels, int64_t position, int64_t offset, const Visit& visit) {
  if (levels.empty()) return visit(position, offset);
  const auto& [stored, extent, stride] = levels.front();
  if (!stored->compressed()) {
    for (int64_t i = 0; i < extent; ++i) {
      walk(levels.subspan(1), checked_add(checked_multiply(position, extent), i),
           offset + i * stride, visit);
    }
    return;
  }
  const int64_t first = entry(stored->segments_type(), stored->segments(), position);
  const int64_t last = entry(stored->segments_type(), stored->segments(), position + 1);
  require_sound(last - first <= extent);
  for (int64_t next = first; next < last; ++next) {
    const int64_t i = entry(stored->indices_type(), stored->indices(), next);
    require_sound(i >= 0 && i < extent);
    walk(levels.subspan(1), next, offset + i * stride, visit);
  }
}

}  // namespace

Bytes densify(const schema::Sparsity& sparsity, const Shape& shape, int64_t element_bytes,
              const Bytes& values) {
  const auto count = static_cast<int64_t>(values.view.size()) / element_bytes;
  require(shape.elements() / kMostElementsPerValue <= count, Code::LimitExceeded,
          "a sparse tensor has {} elements for {} values, and the limit is {} for each",
          shape.elements(), count, kMostElementsPerValue);
  if (shape.elements() == 0) return {};
  std::vector<std::byte> dense(shape.elements() * element_bytes);
  walk(read_levels(sparsity, shape), 0, 0, [&](int64_t position, int64_t offset) {
    require_sound(position < count);
    std::memcpy(&dense[offset * element_bytes], &values.view[position * element_bytes],
                element_bytes);
  });
  return Bytes::of(std::move(dense));
}

}  // namespace npu::tflite
