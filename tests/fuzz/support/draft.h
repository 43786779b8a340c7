// SPDX-License-Identifier: MIT
#pragma once

#include <optional>

#include "tests/fuzz/support/choices.h"
#include "userspace/compiler/graph_builder.h"

namespace npu::fuzz {

// A checked program of any of the device's operators, or nothing if no operation was accepted.
std::optional<Program> generate_program(Choices& choices);

// A program in the making, with the ways to come by operands.
class Draft {
 public:
  explicit Draft(Choices& choices) : choices(choices) {}

  int64_t channels();
  Shape any_shape(int rank);
  Encoding encoding(DataType type);
  DataType any_type();
  DataType byte_type() { return choices.pick({kInt8, kUInt8}); }
  int32_t axis_of(const Shape& shape) { return choices.usually(0, shape.rank() - 1); }

  // What an operation mainly works on: an earlier result where one suits, or else a new input. No
  // types stands for any, and so does a negative rank.
  TensorId subject(std::initializer_list<DataType> types = {}, int rank = -1);
  // A constant, an input or an earlier result.
  TensorId operand(const Shape& shape, const Encoding& encoding);
  TensorId optional_operand(const Shape& shape, const Encoding& encoding);
  // A shape that broadcasts with this one.
  Shape partner_of(const Shape& shape);

  // Chooses the rounding, and sometimes a clamp.
  template <class Attributes>
  void add(Attributes attributes, std::vector<TensorId> inputs, std::vector<Encoding> outputs) {
    add_operation({make_attributes(std::move(attributes)), std::move(inputs)}, std::move(outputs));
  }
  // For an operator that keeps its first input's encoding.
  template <class Attributes>
  void add(Attributes attributes, const std::vector<TensorId>& inputs) {
    add(std::move(attributes), inputs, {builder.encoding(inputs[0])});
  }

  std::optional<Program> finish() &&;

  Choices& choices;
  GraphBuilder builder;

 private:
  TensorId add_input(const Shape& shape, const Encoding& encoding);
  void add_operation(Operation operation, std::vector<Encoding> outputs);

  std::vector<TensorId> results_;
  std::vector<TensorId> unread_;
};

}  // namespace npu::fuzz
