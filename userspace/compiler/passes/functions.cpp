// SPDX-License-Identifier: MIT
// Each pattern is matched backwards from its last operation, which is replaced; the others go if
// nothing else reads them.
#include <cmath>
#include <numbers>

#include "userspace/compiler/passes/analysis.h"
#include "userspace/compiler/passes/stages.h"

namespace npu::passes {
namespace {

using format::BinaryKind;
using format::UnaryKind;

struct Operands {
  TensorId left = kAbsent;
  TensorId right = kAbsent;
};

// Every query takes kAbsent, and gives it where the tensor is not computed in that way.
class Recognizer {
 public:
  explicit Recognizer(Program& program) : program_(program), producers_(program.tensors.size()) {}

  void run() {
    for (Operation& operation : program_.operations) {
      const TensorId result = operation.outputs[0];
      if (program_.tensors[result].type != kFloat32 || operation.clamp != Clamp{}) continue;
      producers_[result] = &operation;
      if (!attributes_if<format::BinaryT>(operation)) continue;
      if (!as_standardization(operation) && !as_part_of_normalization(operation)) {
        as_activation(operation);
      }
    }
  }

 private:
  template <class Attributes>
  const Attributes* made_by(TensorId tensor) const {
    const Operation* producer = tensor == kAbsent ? nullptr : producers_[tensor];
    return producer ? attributes_if<Attributes>(*producer) : nullptr;
  }

  TensorId first_input(TensorId tensor) const { return producers_[tensor]->inputs[0]; }

  TensorId unary(TensorId tensor, UnaryKind kind) const {
    const auto* unary = made_by<format::UnaryT>(tensor);
    return unary && unary->kind == kind ? first_input(tensor) : kAbsent;
  }

  // A constant comes last, where the order does not matter.
  Operands binary(TensorId tensor, BinaryKind kind) const {
    const auto* binary = made_by<format::BinaryT>(tensor);
    if (!binary || binary->kind != kind) return {};
    const std::vector<TensorId>& inputs = producers_[tensor]->inputs;
    const bool commutes = kind == BinaryKind::Add || kind == BinaryKind::Multiply;
    if (commutes && program_.tensors[inputs[0]].constant) return {inputs[1], inputs[0]};
    return {inputs[0], inputs[1]};
  }

  // NaN unless it is a constant with one element.
  float scalar(TensorId id) const {
    if (id == kAbsent) return NAN;
    const Tensor& tensor = program_.tensors[id];
    return tensor.constant && tensor.shape.elements() == 1 ? tensor.constant->as<float>()[0] : NAN;
  }

  TensorId with_scalar(TensorId tensor, BinaryKind kind, double value) const {
    const auto [left, right] = binary(tensor, kind);
    return std::abs(scalar(right) - value) <= 1e-6 * value ? left : kAbsent;
  }

  TensorId scaled(TensorId tensor, double factor) const {
    const TensorId input = with_scalar(tensor, BinaryKind::Multiply, factor);
    return input != kAbsent ? input : with_scalar(tensor, BinaryKind::Divide, 1 / factor);
  }

  TensorId mean_of_rows(TensorId tensor) const {
    const auto* reduce = made_by<format::ReduceT>(tensor);
    if (!reduce || reduce->kind != format::ReduceKind::Mean) return kAbsent;
    const int32_t last = program_.tensors[tensor].shape.rank() - 1;
    return reduce->axes == std::vector{last} ? first_input(tensor) : kAbsent;
  }

  template <class Attributes>
  bool replace(Operation& operation, Attributes attributes, std::vector<TensorId> inputs) {
    if (inputs[0] == kAbsent ||
        program_.tensors[inputs[0]].shape != program_.tensors[operation.outputs[0]].shape) {
      return false;
    }
    operation.attributes = make_attributes(attributes);
    operation.inputs = std::move(inputs);
    return true;
  }

  // (x - mean) / sqrt(mean((x - mean)^2) + epsilon)
  bool as_standardization(Operation& operation) {
    const auto [centred, deviation] = binary(operation.outputs[0], BinaryKind::Divide);
    const auto [input, mean] = binary(centred, BinaryKind::Subtract);
    const auto [variance, epsilon] = binary(unary(deviation, UnaryKind::Sqrt), BinaryKind::Add);
    const auto [left, right] = binary(mean_of_rows(variance), BinaryKind::Multiply);
    return mean_of_rows(mean) == input && left == centred && right == centred &&
           scalar(epsilon) >= 0 &&
           replace(operation, format::NormalizeT{.epsilon = scalar(epsilon)}, {input});
  }

  // A scale, or an offset, for each element of a row that has just been normalised.
  bool as_part_of_normalization(Operation& operation) {
    for (const size_t slot : {1, 2}) {
      const BinaryKind kind = slot == 1 ? BinaryKind::Multiply : BinaryKind::Add;
      const auto [rows, operand] = binary(operation.outputs[0], kind);
      const auto* normalize = made_by<format::NormalizeT>(rows);
      if (!normalize || producers_[rows]->inputs.size() > slot) continue;
      const Shape& shape = program_.tensors[rows].shape;
      const Shape& given = program_.tensors[operand].shape;
      const int64_t length = shape[shape.rank() - 1];
      if (given.rank() == 0 || given.elements() != length || given[given.rank() - 1] != length)
        break;
      std::vector<TensorId> inputs = producers_[rows]->inputs;
      inputs.resize(slot, kAbsent);
      inputs.push_back(operand);
      return replace(operation, *normalize, std::move(inputs));
    }
    return false;
  }

  // The x of 1 + erf(x / sqrt(2)).
  TensorId gelu_gate(TensorId tensor) const {
    return scaled(unary(with_scalar(tensor, BinaryKind::Add, 1), UnaryKind::Erf),
                  1 / std::numbers::sqrt2);
  }

  // x times a gate that is a function of x, with GELU's half at any of its three places.
  void as_activation(Operation& operation) {
    const TensorId halved = scaled(operation.outputs[0], 0.5);
    auto [input, gate] =
        binary(halved != kAbsent ? halved : operation.outputs[0], BinaryKind::Multiply);
    const format::UnaryT gelu{.kind = UnaryKind::Gelu};
    for (int order = 0; order < 2 && input != kAbsent; ++order, std::swap(input, gate)) {
      if (halved != kAbsent) {
        if (gelu_gate(gate) == input && replace(operation, gelu, {input})) return;
        continue;
      }
      if (gelu_gate(scaled(gate, 0.5)) == input && replace(operation, gelu, {input})) return;
      const TensorId whole = scaled(input, 0.5);
      if (gelu_gate(gate) == whole && replace(operation, gelu, {whole})) return;
      if (unary(gate, UnaryKind::HardSigmoid) != input) continue;
      format::UnaryT swish = *made_by<format::UnaryT>(gate);
      swish.kind = UnaryKind::HardSwish;
      if (replace(operation, swish, {input})) return;
    }
  }

  Program& program_;
  std::vector<const Operation*> producers_;  // of float32 tensors, and without a clamp
};

}  // namespace

void recognize_functions(Program& program) {
  Recognizer(program).run();
  remove_unused(program);
}

}  // namespace npu::passes
