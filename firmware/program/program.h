// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "tensor/data_type.h"
#include "tensor/quantization.h"
#include "tensor/shape.h"

namespace npu {

namespace format {
struct OperatorUnion;
enum class Rounding : uint8_t;
}  // namespace format

// A program in memory. uapi/npu_program.fbs says what each field means.

using TensorId = int32_t;
inline constexpr TensorId kAbsent = -1;

struct Tensor {
  std::string name;
  DataType type;
  Shape shape;
  Quantization quantization;
  std::optional<Bytes> constant;  // dense, and aligned to an element

  int64_t bytes() const { return shape.elements() * type.bytes(); }
  bool quantized() const { return !quantization.empty(); }
};

struct Port {
  TensorId tensor = kAbsent;
  std::string name;
  std::string signature_name;
  std::string axes;
  std::vector<std::string> dimension_names;
};

struct Clamp {
  float minimum = -std::numeric_limits<float>::infinity();
  float maximum = std::numeric_limits<float>::infinity();

  bool operator==(const Clamp&) const = default;
};

struct Operation {
  std::shared_ptr<const format::OperatorUnion> attributes;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  format::Rounding rounding{};
  Clamp clamp;
  std::string name;
  std::string source_operator;
};

struct Program {
  std::vector<Tensor> tensors;
  std::vector<Operation> operations;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// "Convolution", say.
std::string_view operator_name(const Operation& operation);

// These take a checked program, and read no constant's elements.
int64_t count_macs(const Program& program, const Operation& operation);
// The bytes of the operation's inputs, weights and outputs.
int64_t count_bytes(const Program& program, const Operation& operation);
int64_t count_weight_bytes(const Program& program);

}  // namespace npu
