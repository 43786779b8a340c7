// SPDX-License-Identifier: MIT
#include "userspace/compiler/constants.h"

#include <cstring>

namespace npu {
namespace {

template <class Element>
std::vector<int64_t> widened(const Tensor& constant) {
  const std::span elements = constant.constant->as<Element>();
  return {elements.begin(), elements.end()};
}

}  // namespace

std::vector<int64_t> integer_elements(const Tensor& constant) {
  const DataType type = constant.type;
  if (type == kInt64) return widened<int64_t>(constant);
  if (type == kInt32) return widened<int32_t>(constant);
  if (type == kInt16) return widened<int16_t>(constant);
  if (type == kUInt16) return widened<uint16_t>(constant);
  if (type == kInt8) return widened<int8_t>(constant);
  if (type == kUInt8 || type == kBool) return widened<uint8_t>(constant);
  fail(Code::Unsupported, "an operand must be of an integer type, but is {}", to_string(type));
}

TensorId add_integers(GraphBuilder& builder, const Shape& shape, Encoding encoding,
                      const std::vector<int64_t>& values) {
  const size_t width = encoding.type.bytes();
  std::vector<std::byte> elements(values.size() * width);
  for (size_t index = 0; index < values.size(); ++index) {
    std::memcpy(&elements[index * width], &values[index], width);  // little-endian
  }
  return builder.add_constant(shape, std::move(encoding), Bytes::of(std::move(elements)));
}

TensorId add_floats(GraphBuilder& builder, const Shape& shape, std::vector<float> values) {
  return builder.add_constant(shape, {kFloat32}, Bytes::of(std::move(values)));
}

}  // namespace npu
