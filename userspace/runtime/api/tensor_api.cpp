// SPDX-License-Identifier: MIT
#include <algorithm>
#include <limits>

#include "tensor/axes.h"
#include "tensor/conversion.h"
#include "userspace/runtime/api/boundary.h"
#include "userspace/runtime/context.h"
#include "userspace/runtime/format.h"
#include "userspace/runtime/image.h"

using namespace npu;
using namespace npu::runtime;

namespace {

static_assert(NPU_MAX_RANK == kMaxRank);
static_assert(NPU_FLOAT4_E2M1FN == static_cast<int>(TypeCode::Float4E2M1Fn));

// Calls `action` with a checked tensor, and names the tensor in any failure.
template <class Action>
npu_status with_tensor(const npu_tensor* given, Action&& action) {
  return guarded([&] {
    const npu_tensor& tensor = read_struct(&present(given, "the tensor"), "npu_tensor");
    about("tensor", text_of(tensor.name), [&] { action(tensor); });
  });
}

void copy_name(std::string_view name, char* destination) {
  destination[name.copy(destination, NPU_NAME_SIZE - 1)] = '\0';
}

// The result lasts until the thread's next call, which reuses its memory.
const Quantization& quantization_of(const npu_tensor& tensor) {
  thread_local Quantization quantization;
  const std::span scales = array_of(tensor.scales, tensor.scale_count, "scales");
  const std::span zero_points = array_of(tensor.zero_points, tensor.scale_count, "zero_points");
  quantization.scales.assign(scales.begin(), scales.end());
  quantization.zero_points.assign(zero_points.begin(), zero_points.end());
  quantization.axis = scales.size() > 1 ? tensor.quantized_axis : -1;
  require(scales.empty() || suits(quantization, shape_of(tensor)), Code::InvalidArgument,
          "{} scales do not suit axis {}", scales.size(), tensor.quantized_axis);
  return quantization;
}

// The quantisation of the tensor as it is stored in `type`.
const Quantization& quantization_as(const npu_tensor& tensor, DataType type) {
  const DataType own = to_internal(tensor.dtype);
  const Quantization& quantization = quantization_of(tensor);
  if (!type.is_integer() || type == own || quantization.empty()) return quantization;
  require((type == kInt8 && own == kUInt8) || (type == kUInt8 && own == kInt8),
          Code::InvalidArgument, "its quantisation is for {}, not {}", to_string(own),
          to_string(type));
  thread_local Quantization shifted;
  shifted = quantization;
  for (int32_t& zero_point : shifted.zero_points) zero_point += type == kUInt8 ? 128 : -128;
  return shifted;
}

uint64_t checked_size(const npu_tensor& tensor, const ResolvedFormat& resolved, const void* data,
                      uint64_t given) {
  const auto size = static_cast<uint64_t>(resolved.geometry.size);
  if (given < size) fail_too_short(tensor, resolved, given);
  require(data != nullptr || size == 0, Code::InvalidArgument, "the data is NULL");
  return size;
}

}  // namespace

npu_status npu_dtype_parse(const char* text, npu_dtype* out_dtype) {
  return guarded([&] {
    present(out_dtype, "out_dtype") = to_public(parse_data_type(&present(text, "the text")));
  });
}

npu_status npu_dtype_name(npu_dtype dtype, char out_name[NPU_NAME_SIZE]) {
  return guarded(
      [&] { copy_name(name_of(to_internal(dtype)).view(), &present(out_name, "out_name")); });
}

npu_status npu_dtype_size(npu_dtype dtype, uint64_t count, uint64_t* out_size) {
  return guarded([&] {
    require(count <= std::numeric_limits<int64_t>::max(), Code::LimitExceeded,
            "the count {} does not fit in 63 bits", count);
    present(out_size, "out_size") = packed_bytes(to_internal(dtype), static_cast<int64_t>(count));
  });
}

npu_status npu_tensor_dimensions(const npu_tensor* tensor, const char* axes,
                                 npu_dimensions* out_dimensions) {
  return with_tensor(tensor, [&](const npu_tensor& checked) {
    const Shape shape = shape_of(checked);
    const NamedExtents named = named_extents(shape, axes_of(checked, axes));
    present(out_dimensions, "out_dimensions") = {named.batch, named.height, named.width,
                                                 named.channels, named.item_elements};
  });
}

npu_status npu_tensor_size(const npu_tensor* tensor, const npu_format* format, uint64_t* out_size) {
  return with_tensor(tensor, [&](const npu_tensor& checked) {
    present(out_size, "out_size") =
        has_image(format) ? resolve_image(checked, quantization_of(checked), *format).size
                          : resolve_format(checked, format).geometry.size;
  });
}

npu_status npu_tensor_geometry(const npu_tensor* tensor, const npu_format* format,
                               npu_geometry* out_geometry) {
  return with_tensor(tensor, [&](const npu_tensor& checked) {
    const ResolvedFormat resolved = resolve_format(checked, format);
    const Geometry& found = resolved.geometry;
    npu_geometry geometry{.dtype = to_public(resolved.format.type),
                          .rank = static_cast<uint32_t>(found.rank),
                          .size = static_cast<uint64_t>(found.size)};
    copy_name(resolved.layout_name(static_cast<int>(checked.rank)), geometry.layout);
    std::copy_n(found.extents.begin(), found.rank, geometry.extents);
    std::copy_n(found.strides.begin(), found.rank, geometry.strides);
    write_struct(out_geometry, geometry, "npu_geometry");
  });
}

npu_status npu_tensor_convert(const npu_tensor* tensor, const npu_format* from, const void* source,
                              size_t source_size, const npu_format* to, void* destination,
                              size_t destination_size) {
  return with_tensor(tensor, [&](const npu_tensor& checked) {
    const ResolvedFormat read = resolve_format(checked, from);
    const ResolvedFormat written = resolve_format(checked, to);
    const uint64_t read_size = checked_size(checked, read, source, source_size);
    const uint64_t written_size = checked_size(checked, written, destination, destination_size);
    require(!overlap(reinterpret_cast<uintptr_t>(source), read_size,
                     reinterpret_cast<uintptr_t>(destination), written_size),
            Code::InvalidArgument, "the source and the destination overlap");
    const DataType stored = read.format.type.is_integer() ? read.format.type : written.format.type;
    const Conversion conversion(shape_of(checked), read.format, written.format,
                                &quantization_as(checked, stored), default_isa());
    conversion.run(static_cast<const std::byte*>(source), static_cast<std::byte*>(destination));
  });
}

npu_status npu_image_get_mapping(const npu_tensor* tensor, const npu_format* format,
                                 npu_image_mapping* out_mapping) {
  return with_tensor(tensor, [&](const npu_tensor& checked) {
    require(has_image(format), Code::InvalidArgument, "the format has no image");
    const ResolvedImage image = resolve_image(checked, quantization_of(checked), *format);
    write_struct(out_mapping, mapping_of(image.picture), "npu_image_mapping");
  });
}
