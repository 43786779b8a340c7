// SPDX-License-Identifier: MIT
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "firmware/program/node.h"
#include "firmware/program/program.h"

namespace npu {

// The type and quantisation of an operation's output.
struct Encoding {
  DataType type;
  Quantization quantization;
};

// Builds a program one checked operation at a time. A call that fails says why and changes nothing,
// so an importer can carry on and report every node that it cannot take.
class GraphBuilder {
 public:
  // The port's `tensor` is filled in.
  TensorId add_input(Port port, const Shape& shape, Encoding encoding);
  void add_output(Port port);

  TensorId add_constant(const Shape& shape, Encoding encoding, Bytes elements);
  // Stands for the output of a node that was refused, so that later nodes can still be checked.
  // finish() fails if an output depends on one.
  TensorId add_placeholder(const Shape& shape, Encoding encoding);

  // Names the source node of the operations that follow.
  void set_source(std::string name, std::string source_operator);

  // Fills in the operation's outputs, and its source if it has none. If every input is constant,
  // the operation runs now and its outputs are constants.
  std::vector<TensorId> add_operation(Operation operation, std::vector<Encoding> outputs);

  // One output, encoded as given.
  template <class Attributes>
  TensorId add(Attributes attributes, std::vector<TensorId> inputs, Encoding output,
               format::Rounding rounding = {}, Clamp clamp = {}) {
    return add_operation(
        {make_attributes(std::move(attributes)), std::move(inputs), {}, rounding, clamp},
        {std::move(output)})[0];
  }
  // One output, encoded as the first input is.
  template <class Attributes>
  TensorId add(Attributes attributes, std::vector<TensorId> inputs) {
    Encoding output = encoding(inputs.at(0));
    return add(std::move(attributes), std::move(inputs), std::move(output));
  }

  // These add nothing if they would change nothing, and a per-axis quantisation follows its axis.
  TensorId reshape(TensorId input, const Shape& shape);
  TensorId transpose(TensorId input, std::vector<int32_t> permutation);

  // The reference lasts until the next tensor is added.
  const Tensor& tensor(TensorId id) const { return program_.tensors.at(id); }
  Shape shape(TensorId id) const { return tensor(id).shape; }
  Encoding encoding(TensorId id) const { return {tensor(id).type, tensor(id).quantization}; }
  void set_name(TensorId id, std::string name) { program_.tensors.at(id).name = std::move(name); }
  // What has been added so far.
  const Program& program() const { return program_; }
  // Of all constants so far, given or computed. Those that share their elements count once.
  int64_t constant_bytes() const { return given_bytes_ + folded_bytes_; }

  // Returns the checked program, without what no output depends on.
  Program finish() &&;

 private:
  TensorId add_tensor(Tensor tensor);
  Bytes hold(Bytes elements, int64_t alignment);
  bool fold(const Operation& operation);

  Program program_;
  std::string source_name_;
  std::string source_operator_;
  // What is held, by the address at which it was given or computed.
  std::unordered_map<const std::byte*, Bytes> held_;
  int64_t folded_bytes_ = 0;
  int64_t given_bytes_ = 0;
};

// Drops the operations and tensors that no output depends on, and renumbers the rest.
void remove_unused(Program& program);

}  // namespace npu
