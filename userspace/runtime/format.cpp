// SPDX-License-Identifier: MIT
#include "userspace/runtime/format.h"

#include <strings.h>

#include <limits>
#include <optional>

#include "base/error.h"
#include "tensor/axes.h"
#include "userspace/runtime/versioned.h"

namespace npu::runtime {
namespace {

bool is_called(const char* name, const char* word) {
  return name != nullptr && ::strcasecmp(name, word) == 0;
}

Layout blocked_layout(int rank, std::string_view axes, uint32_t block) {
  std::string others(axes);
  std::erase_if(others, [](char axis) { return axis == 'N' || axis == 'C'; });
  // Letters must keep the two numbers apart; those that the tensor lacks are passed over.
  const std::string count = std::to_string(block);
  return parse_layout("NC" + count + (others.empty() ? "HW" : others) + count, rank, axes);
}

Layout named_layout(const npu_format& format, DataType type, const Shape& shape,
                    std::string_view axes, uint32_t device_block) {
  if (is_called(format.layout, "device")) {
    const uint32_t block = format.block != 0 ? format.block : device_block;
    require(block != 0, Code::InvalidArgument,
            "the layout \"device\" needs a block; give the device's preferred_block");
    return device_layout(type, shape, axes, block);
  }
  if (is_called(format.layout, "blocked")) {
    require(format.block != 0, Code::InvalidArgument, "the layout \"blocked\" needs a block");
    return blocked_layout(shape.rank(), axes, format.block);
  }
  require(format.block == 0, Code::InvalidArgument,
          "a block goes only with the layouts \"blocked\" and \"device\"");
  const std::string_view name = text_of(format.layout);
  return name.empty() ? Layout{} : parse_layout(name, shape.rank(), axes);
}

Layout with_rows(const Layout& layout, const npu_format& format, DataType type, const Shape& shape,
                 std::string_view axes) {
  require(format.row_pitch == 0 || format.row_alignment == 0, Code::InvalidArgument,
          "give a row pitch or a row alignment, not both");
  require(format.row_pitch <= std::numeric_limits<int64_t>::max(), Code::LimitExceeded,
          "the row pitch {} does not fit in 63 bits", format.row_pitch);
  if (format.row_pitch != 0) {
    return with_row_pitch(layout, shape.rank(), axes, static_cast<int64_t>(format.row_pitch));
  }
  if (format.row_alignment != 0) {
    return with_row_alignment(layout, type, shape, axes, format.row_alignment);
  }
  return layout;
}

Layout strided_layout(const npu_format& format, DataType type, const Shape& shape) {
  require(format.strides != nullptr && format.stride_count == static_cast<size_t>(shape.rank()),
          Code::InvalidArgument, "there are {} strides for {} axes",
          format.strides != nullptr ? format.stride_count : 0, shape.rank());
  require(text_of(format.layout).empty() && format.block == 0 && format.row_pitch == 0 &&
              format.row_alignment == 0,
          Code::InvalidArgument, "strides take the place of a layout, a block and a row pitch");
  const std::optional<Layout> layout =
      layout_with_strides(type, shape, {format.strides, format.stride_count});
  require(layout.has_value(), Code::Unsupported,
          "the strides run backwards or overlap; copy the array to a dense one");
  return *layout;
}

}  // namespace

Shape shape_of(const npu_tensor& tensor) {
  require(tensor.rank <= NPU_MAX_RANK, Code::LimitExceeded, "the rank is {}, and the limit is {}",
          tensor.rank, NPU_MAX_RANK);
  for (uint32_t axis = 0; axis < tensor.rank; ++axis) {
    require(tensor.shape[axis] >= 0, Code::InvalidArgument,
            "axis {} has no value; give its dimension one when loading the model", axis);
  }
  return Shape(std::span(tensor.shape, tensor.rank));
}

std::string axes_of(const npu_tensor& tensor, const char* named) {
  const std::string_view axes = text_of(named).empty() ? text_of(tensor.axes) : named;
  return axes.empty() ? std::string() : parse_axes(axes, static_cast<int>(tensor.rank));
}

std::string ResolvedFormat::layout_name(int rank) const {
  return npu::layout_name(format.layout, rank, axes);
}

ResolvedFormat resolve_format(const npu_tensor& tensor, const npu_format* format,
                              uint32_t device_block) {
  const npu_format& wanted = read_struct(format, "npu_format");
  require(wanted.image == nullptr, Code::InvalidArgument,
          "an image can only be bound to an input of a job");
  const Shape shape = shape_of(tensor);
  std::string axes = axes_of(tensor, wanted.axes);
  const bool own_type = wanted.dtype.code == 0 && wanted.dtype.bits == 0 && wanted.dtype.lanes == 0;
  const DataType type = to_internal(own_type ? tensor.dtype : wanted.dtype);
  const Layout layout = wanted.stride_count != 0 || wanted.strides != nullptr
                            ? strided_layout(wanted, type, shape)
                            : with_rows(named_layout(wanted, type, shape, axes, device_block),
                                        wanted, type, shape, axes);
  return {{type, layout}, geometry_of(type, shape, layout), std::move(axes)};
}

void fail_too_short(const npu_tensor& tensor, const ResolvedFormat& resolved, uint64_t given) {
  const Shape shape = shape_of(tensor);
  const std::string name = resolved.layout_name(shape.rank());
  const bool padded = resolved.format.layout.strides != Layout{}.strides;
  fail(Code::InvalidArgument, "{} {} in the {} layout{} needs {} bytes, and {} were given",
       to_string(resolved.format.type), to_string(shape), name == "none" ? "declared" : name,
       padded ? " with its strides" : "", resolved.geometry.size, given);
}

}  // namespace npu::runtime
