// SPDX-License-Identifier: MIT
#pragma once

#include <vector>

#include "userspace/compiler/graph_builder.h"

namespace npu {

// The stored elements of a constant of an integer type or bool.
std::vector<int64_t> integer_elements(const Tensor& constant);

// A constant of an integer type or bool, whose values must fit it.
TensorId add_integers(GraphBuilder& builder, const Shape& shape, Encoding encoding,
                      const std::vector<int64_t>& values);
TensorId add_floats(GraphBuilder& builder, const Shape& shape, std::vector<float> values);

inline bool is_byte(DataType type) {
  return type == kInt8 || type == kUInt8;
}

}  // namespace npu
