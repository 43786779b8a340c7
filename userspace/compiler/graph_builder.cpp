// SPDX-License-Identifier: MIT
#include "userspace/compiler/graph_builder.h"

#include <algorithm>

#include "firmware/program/checker.h"
#include "firmware/program/limits.h"
#include "firmware/program/session.h"

namespace npu {
namespace {

// Folding may make this much more than the file gave, which covers widening and rearranging
// weights a few times over.
constexpr int64_t kFoldingGrowth = 32;
constexpr int64_t kFoldingAllowance = 256 << 20;
// Longer work is left to the device, which can be interrupted.
constexpr int64_t kFoldingMacs = int64_t{1} << 30;

// Runs one operation on constants. Returns nothing if its results depend on state.
std::vector<Bytes> evaluate(const Program& program, Operation operation) {
  Program alone;
  std::vector<Argument> inputs;
  for (TensorId& id : operation.inputs) {
    if (id == kAbsent) continue;
    const auto elements = program.tensors[id].constant->view;
    alone.tensors.push_back(program.tensors[id]);
    id = static_cast<TensorId>(alone.tensors.size() - 1);
    alone.inputs.push_back({id});
    inputs.push_back({const_cast<std::byte*>(elements.data()), std::ssize(elements)});
  }
  std::vector<Argument> outputs;
  std::vector<Bytes> results;
  for (TensorId& id : operation.outputs) {
    std::vector<std::byte> elements(program.tensors[id].bytes());
    alone.tensors.push_back(program.tensors[id]);
    id = static_cast<TensorId>(alone.tensors.size() - 1);
    alone.outputs.push_back({id});
    outputs.push_back({elements.data(), std::ssize(elements)});
    results.push_back(Bytes::of(std::move(elements)));
  }
  alone.operations.push_back(std::move(operation));

  const auto executable = std::make_shared<Executable>(alone, Target{available_isas().front()});
  if (executable->stateful()) return {};
  Session(executable).run(inputs, outputs);
  return results;
}

// The axis of `to` that runs through the same elements as `axis` of `from`.
int matching_axis(const Shape& from, int axis, const Shape& to) {
  for (int candidate = 0; candidate < to.rank(); ++candidate) {
    if (to[candidate] == from[axis] && to.product(0, candidate) == from.product(0, axis)) {
      return candidate;
    }
  }
  fail(Code::Unsupported, "reshaping {} to {} splits or merges quantised axis {}", to_string(from),
       to_string(to), axis);
}

}  // namespace

TensorId GraphBuilder::add_tensor(Tensor tensor) {
  check_tensor(tensor);
  require(std::ssize(program_.tensors) < limits::kTensors, Code::LimitExceeded,
          "the model has more than {} tensors", limits::kTensors);
  program_.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(program_.tensors.size() - 1);
}

TensorId GraphBuilder::add_input(Port port, const Shape& shape, Encoding encoding) {
  port.tensor = add_tensor({port.name, encoding.type, shape, std::move(encoding.quantization)});
  return program_.inputs.emplace_back(std::move(port)).tensor;
}

void GraphBuilder::add_output(Port port) {
  program_.outputs.push_back(std::move(port));
}

TensorId GraphBuilder::add_constant(const Shape& shape, Encoding encoding, Bytes elements) {
  const auto bytes = elements.view;
  if (reinterpret_cast<uintptr_t>(bytes.data()) % std::max<int64_t>(encoding.type.bytes(), 1) !=
      0) {
    elements = Bytes::of(std::vector(bytes.begin(), bytes.end()));
  }
  const TensorId id =
      add_tensor({"", encoding.type, shape, std::move(encoding.quantization), std::move(elements)});
  given_bytes_ += std::ssize(bytes);
  return id;
}

TensorId GraphBuilder::add_placeholder(const Shape& shape, Encoding encoding) {
  return add_tensor({"", encoding.type, shape, std::move(encoding.quantization)});
}

void GraphBuilder::set_source(std::string name, std::string source_operator) {
  source_name_ = std::move(name);
  source_operator_ = std::move(source_operator);
}

std::vector<TensorId> GraphBuilder::add_operation(Operation operation,
                                                  std::vector<Encoding> outputs) {
  if (operation.name.empty()) operation.name = source_name_;
  if (operation.source_operator.empty()) operation.source_operator = source_operator_;
  const size_t tensors_before = program_.tensors.size();
  try {
    operation.outputs.clear();
    for (Encoding& output : outputs) {
      // The operator sees the encoding before there is a shape to check its scales against.
      const Shape scales =
          output.quantization.axis < 0 ? Shape{} : Shape{std::ssize(output.quantization.scales)};
      const int axis = std::exchange(output.quantization.axis, scales.rank() - 1);
      operation.outputs.push_back(
          add_tensor({operation.name, output.type, scales, std::move(output.quantization)}));
      program_.tensors.back().quantization.axis = axis;
    }
    const std::vector<Shape> shapes = check_operation(program_, operation);
    for (size_t index = 0; index < shapes.size(); ++index) {
      Tensor& output = program_.tensors[operation.outputs[index]];
      output.shape = shapes[index];
      check_tensor(output);
    }
    if (!fold(operation)) program_.operations.push_back(operation);
  } catch (...) {
    program_.tensors.resize(tensors_before);
    throw;
  }
  return operation.outputs;
}

bool GraphBuilder::fold(const Operation& operation) {
  const auto varies = [&](TensorId id) { return id != kAbsent && !tensor(id).constant; };
  if (std::any_of(operation.inputs.begin(), operation.inputs.end(), varies)) return false;
  if (attributes_if<format::ReshapeT>(operation) != nullptr) {
    program_.tensors[operation.outputs[0]].constant = tensor(operation.inputs[0]).constant;
    return true;
  }
  if (count_macs(program_, operation) > kFoldingMacs) return false;

  int64_t bytes = folded_bytes_;
  for (const TensorId id : operation.outputs) bytes += tensor(id).bytes();
  const int64_t limit = kFoldingAllowance + kFoldingGrowth * given_bytes_;
  require(bytes <= limit, Code::LimitExceeded,
          "constants computed from the model's {} bytes of weights reach {} bytes; the limit is {}",
          given_bytes_, bytes, limit);
  std::vector<Bytes> results = evaluate(program_, operation);
  if (results.empty()) return false;
  folded_bytes_ = bytes;
  for (size_t index = 0; index < results.size(); ++index) {
    program_.tensors[operation.outputs[index]].constant = std::move(results[index]);
  }
  return true;
}

TensorId GraphBuilder::reshape(TensorId input, const Shape& shape) {
  if (tensor(input).shape == shape) return input;
  Encoding output = encoding(input);
  int& axis = output.quantization.axis;
  if (axis >= 0) axis = matching_axis(tensor(input).shape, axis, shape);
  return add(format::ReshapeT{.shape = {shape.begin(), shape.end()}}, {input}, std::move(output));
}

TensorId GraphBuilder::transpose(TensorId input, std::vector<int32_t> permutation) {
  bool identity = std::ssize(permutation) == tensor(input).shape.rank();
  Encoding output = encoding(input);
  for (int axis = 0; axis < std::ssize(permutation); ++axis) {
    identity = identity && permutation[axis] == axis;
    if (permutation[axis] == tensor(input).quantization.axis) output.quantization.axis = axis;
  }
  if (identity) return input;
  return add(format::TransposeT{.permutation = std::move(permutation)}, {input}, std::move(output));
}

Program GraphBuilder::finish() && {
  remove_unused(program_);
  check_program(program_);
  return std::move(program_);
}

void remove_unused(Program& program) {
  std::vector<bool> used(program.tensors.size());
  const auto is_used = [&](TensorId id) { return static_cast<bool>(used[id]); };
  for (const Port& port : program.inputs) used.at(port.tensor) = true;
  for (const Port& port : program.outputs) used.at(port.tensor) = true;
  std::vector<Operation> operations;
  for (auto each = program.operations.rbegin(); each != program.operations.rend(); ++each) {
    if (std::none_of(each->outputs.begin(), each->outputs.end(), is_used)) continue;
    for (const auto* list : {&each->inputs, &each->outputs}) {
      for (const TensorId id : *list) {
        if (id != kAbsent) used[id] = true;
      }
    }
    operations.push_back(std::move(*each));
  }
  std::reverse(operations.begin(), operations.end());

  std::vector<TensorId> new_ids(used.size(), kAbsent);
  std::vector<Tensor> tensors;
  for (size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) continue;
    new_ids[id] = static_cast<TensorId>(tensors.size());
    tensors.push_back(std::move(program.tensors[id]));
  }
  for (Operation& operation : operations) {
    for (auto* list : {&operation.inputs, &operation.outputs}) {
      for (TensorId& id : *list) id = id == kAbsent ? kAbsent : new_ids[id];
    }
  }
  for (auto* ports : {&program.inputs, &program.outputs}) {
    for (Port& port : *ports) port.tensor = new_ids[port.tensor];
  }
  program.tensors = std::move(tensors);
  program.operations = std::move(operations);
}

}  // namespace npu
