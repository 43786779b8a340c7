// SPDX-License-Identifier: MIT
#include "tensor/axes.h"

#include <charconv>

#include "base/arithmetic.h"
#include "base/error.h"

namespace npu {
namespace {

bool is_letter(char character) {
  return character >= 'A' && character <= 'Z';
}

bool has(std::string_view letters, char letter) {
  return letters.contains(letter);
}

std::string in_capitals(std::string_view text) {
  std::string capitals(text);
  for (char& character : capitals) {
    if (character >= 'a' && character <= 'z') character -= 'a' - 'A';
  }
  return capitals;
}

// Empty where a tensor has axes and they are unknown.
std::string_view known_axes(std::string_view axes, int rank) {
  if (axes.empty()) return rank == 2 ? "NC" : "";
  require(static_cast<int>(axes.size()) == rank, Code::InvalidArgument,
          "{} axis names do not suit a tensor of rank {}", axes.size(), rank);
  return axes;
}

std::string_view required_axes(std::string_view axes, int rank) {
  axes = known_axes(axes, rank);
  require(!axes.empty() || rank == 0, Code::InvalidArgument,
          "the model does not show which of this tensor's {} axes is which; name the axes with a "
          "letter each, such as \"{}\"",
          rank,
          rank == 1   ? "C"
          : rank == 3 ? "NWC"
          : rank == 4 ? "NHWC"
                      : "NDHWC");
  return axes;
}

// A layout's name, taken apart.
struct Spelling {
  std::string order;
  char blocked = 0;
  uint32_t block = 0;
};

std::optional<Spelling> read_spelling(std::string_view text) {
  Spelling spelling;
  while (!text.empty()) {
    if (is_letter(text[0]) && !has(spelling.order, text[0])) {
      spelling.order += text[0];
      text.remove_prefix(1);
      continue;
    }
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{} || number == 0 || spelling.order.empty()) return std::nullopt;
    text.remove_prefix(end - text.data());
    if (spelling.block != 0) {
      if (number != spelling.block || !text.empty()) return std::nullopt;
    } else if (text.size() == 1 && has(spelling.order, text[0])) {
      return Spelling{spelling.order, text[0], number};
    } else {
      spelling.blocked = spelling.order.back();
      spelling.block = number;
    }
  }
  return spelling;
}

// The place of the row axis in memory order.
int row_position(const Layout& layout, int rank, std::string_view axes) {
  require(rank >= 2, Code::InvalidArgument, "a tensor of rank {} has no rows", rank);
  const size_t height = known_axes(axes, rank).find('H');
  for (int position = 0; position < rank; ++position) {
    if (layout.order[position] == height) return position;
  }
  return rank - 2;
}

}  // namespace

std::string parse_axes(std::string_view names, int rank) {
  std::string axes = in_capitals(names);
  const std::optional<Spelling> spelling = read_spelling(axes);
  require(spelling && spelling->block == 0 && static_cast<int>(axes.size()) == rank,
          Code::InvalidArgument,
          "\"{}\" does not name the axes of a tensor of rank {}: give a different letter for each",
          names, rank);
  return axes;
}

NamedExtents named_extents(const Shape& shape, std::string_view axes) {
  axes = required_axes(axes, shape.rank());
  NamedExtents extents;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes[axis] == 'N') {
      extents.batch = shape[axis];
      continue;
    }
    if (axes[axis] == 'H') extents.height = shape[axis];
    if (axes[axis] == 'W') extents.width = shape[axis];
    if (axes[axis] == 'C') extents.channels = shape[axis];
    extents.item_elements = checked_multiply(extents.item_elements, shape[axis]);
  }
  return extents;
}

Layout parse_layout(std::string_view name, int rank, std::string_view axes) {
  const std::string capitals = in_capitals(name);
  if (capitals.empty() || capitals == "DECLARED" || capitals == "NONE") return {};
  const std::optional<Spelling> spelling = read_spelling(capitals);
  require(spelling.has_value(), Code::InvalidArgument,
          R"("{}" is not a layout; write one like "declared", "NHWC", "NCHW" or "NC16HW16")", name);
  axes = required_axes(axes, rank);

  Layout layout;
  int placed = 0;
  for (const char letter : spelling->order) {
    if (!has(axes, letter)) {
      require(has("NDHWC", letter) && letter != spelling->blocked, Code::InvalidArgument,
              "the layout {} has an axis {}, but the tensor's axes are \"{}\"", name, letter, axes);
      continue;
    }
    const auto axis = static_cast<uint8_t>(axes.find(letter));
    layout.order[placed++] = axis;
    if (letter == spelling->blocked) layout.block_axis = axis;
  }
  require(placed == rank, Code::InvalidArgument,
          "the layout {} leaves out one of the tensor's axes, which are \"{}\"", name, axes);
  layout.block = spelling->block;
  return layout;
}

std::string layout_name(const Layout& layout, int rank, std::string_view axes) {
  axes = known_axes(axes, rank);
  if (axes.empty()) return "none";
  const std::string block = layout.block == 0 ? "" : std::to_string(layout.block);
  std::string name;
  for (int position = 0; position < rank; ++position) {
    name += axes.at(layout.order[position]);
    if (layout.order[position] == layout.block_axis && position + 1 < rank) name += block;
  }
  return name + block;
}

Layout with_row_pitch(Layout layout, int rank, std::string_view axes, int64_t pitch) {
  layout.strides[row_position(layout, rank, axes)] = pitch;
  return layout;
}

Layout with_row_alignment(Layout layout, DataType type, const Shape& shape, std::string_view axes,
                          int64_t alignment) {
  require(alignment > 0, Code::InvalidArgument, "a row alignment must be positive, not {}",
          alignment);
  const int row = row_position(layout, shape.rank(), axes);
  const Geometry geometry = geometry_of(type, shape, layout);
  int64_t pitch = geometry.strides[row];
  if (pitch == 0) {
    int64_t elements = 1;
    for (int inner = row + 1; inner < geometry.rank; ++inner) {
      elements = checked_multiply(elements, geometry.extents[inner]);
    }
    pitch = packed_bytes(type, elements);
  }
  layout.strides[row] = round_up(pitch, alignment);
  return layout;
}

Layout device_layout(DataType type, const Shape& shape, std::string_view axes, uint32_t block) {
  axes = known_axes(axes, shape.rank());
  const size_t found = axes.find('C');
  if (found >= kMaxRank || !type.fills_bytes()) return {};
  const auto channel_axis = static_cast<uint8_t>(found);
  const int64_t channels = shape[channel_axis];
  if (has(axes, 'H') && has(axes, 'W') && (channels == 1 || channels == 3)) return {};

  Layout layout{.block_axis = channel_axis, .block = block};
  int placed = 0;
  if (has(axes, 'N')) layout.order[placed++] = axes.find('N');
  layout.order[placed++] = channel_axis;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes[axis] != 'N' && axis != channel_axis) layout.order[placed++] = axis;
  }
  return layout;
}

}  // namespace npu
