// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <npu/tensor.h>

#include "tensor/layout.h"

// From the C API's descriptions of tensors to the tensor layer's.
namespace npu::runtime {

inline DataType to_internal(npu_dtype type) {
  return {static_cast<TypeCode>(type.code), type.bits, type.lanes};
}

inline npu_dtype to_public(DataType type) {
  return {std::to_underlying(type.code), type.bits, type.lanes};
}

inline std::string_view text_of(const char* text) {
  return text != nullptr ? text : "";
}

// Fails if a dimension has no value.
Shape shape_of(const npu_tensor& tensor);
// `named` if there is any, else the tensor's own.
std::string axes_of(const npu_tensor& tensor, const char* named);

struct ResolvedFormat {
  Format format;
  Geometry geometry;
  std::string axes;

  std::string layout_name(int rank) const;
};

// `device_block` is the block of the "device" layout, or 0 where no device is at hand.
ResolvedFormat resolve_format(const npu_tensor& tensor, const npu_format* format,
                              uint32_t device_block = 0);

[[noreturn]] void fail_too_short(const npu_tensor& tensor, const ResolvedFormat& resolved,
                                 uint64_t given);

inline bool overlap(uint64_t start, uint64_t size, uint64_t other_start, uint64_t other_size) {
  return size > 0 && other_size > 0 && start < other_start + other_size &&
         other_start < start + size;
}

}  // namespace npu::runtime
