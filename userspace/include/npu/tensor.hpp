// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <npu/image.h>
#include <npu/tensor.h>
#include <npu/status.hpp>

inline bool operator==(npu_dtype left, npu_dtype right) {
  return left.code == right.code && left.bits == right.bits && left.lanes == right.lanes;
}

namespace npu {
inline namespace v0 {

inline npu_dtype dtype(const std::string& name) {
  npu_dtype result{};
  check(npu_dtype_parse(name.c_str(), &result));
  return result;
}

inline std::string dtype_name(npu_dtype type) {
  char name[NPU_NAME_SIZE];
  check(npu_dtype_name(type, name));
  return name;
}

// npu_format, owning what it points to: {.dtype = npu::dtype("float32"), .layout = "NCHW"}.
struct TensorFormat {
  npu_dtype dtype{};
  std::string layout{};
  std::string axes{};
  uint32_t block = 0;
  uint32_t row_alignment = 0;
  uint64_t row_pitch = 0;
  std::vector<int64_t> strides{};
  std::optional<npu_image> image{};

  // The result points into this object.
  npu_format view() const {
    return {.struct_size = sizeof(npu_format),
            .dtype = dtype,
            .layout = layout.c_str(),
            .axes = axes.c_str(),
            .block = block,
            .row_alignment = row_alignment,
            .row_pitch = row_pitch,
            .strides = strides.data(),
            .stride_count = strides.size(),
            .image = image ? &*image : nullptr};
  }
};

// A view of an npu_tensor, which a model or the caller owns. -> reaches its other fields.
class TensorInfo {
 public:
  explicit TensorInfo(const npu_tensor& tensor) : tensor_(&tensor) {}
  const npu_tensor* get() const { return tensor_; }
  const npu_tensor* operator->() const { return tensor_; }

  std::string_view name() const { return text(tensor_->name); }
  std::string_view signature_name() const { return text(tensor_->signature_name); }
  std::string_view axes() const { return text(tensor_->axes); }
  npu_dtype dtype() const { return tensor_->dtype; }
  std::span<const int64_t> shape() const { return {tensor_->shape, tensor_->rank}; }
  std::span<const int64_t> strides() const { return {tensor_->strides, tensor_->rank}; }
  uint64_t elements() const { return tensor_->elements; }

  std::span<const float> scales() const { return {tensor_->scales, tensor_->scale_count}; }
  std::span<const int32_t> zero_points() const {
    return {tensor_->zero_points, tensor_->scale_count};
  }
  std::optional<int> fix_point() const {
    return tensor_->has_fix_point ? std::optional(tensor_->fix_point) : std::nullopt;
  }

  npu_dimensions dimensions(const char* axes = nullptr) const {
    npu_dimensions result{};
    check(npu_tensor_dimensions(tensor_, axes, &result));
    return result;
  }

  uint64_t size(const TensorFormat& format = {}) const {
    const npu_format view = format.view();
    uint64_t result = 0;
    check(npu_tensor_size(tensor_, &view, &result));
    return result;
  }

  npu_geometry geometry(const TensorFormat& format = {}) const {
    const npu_format view = format.view();
    npu_geometry result{};
    result.struct_size = sizeof result;
    check(npu_tensor_geometry(tensor_, &view, &result));
    return result;
  }

  void convert(const TensorFormat& from, std::span<const std::byte> source, const TensorFormat& to,
               std::span<std::byte> destination) const {
    const npu_format from_view = from.view();
    const npu_format to_view = to.view();
    check(npu_tensor_convert(tensor_, &from_view, source.data(), source.size(), &to_view,
                             destination.data(), destination.size()));
  }

 private:
  static std::string_view text(const char* pointer) { return pointer != nullptr ? pointer : ""; }

  const npu_tensor* tensor_;
};

}  // namespace v0
}  // namespace npu
