// SPDX-License-Identifier: MIT
// Operators that make constants, or that change only a shape.
#include <algorithm>
#include <cmath>

#include "userspace/compiler/onnx/call.h"

namespace npu::onnx {
namespace {

void give_integers(Call& call, const Shape& shape, const Integers& values) {
  call.give(add_integers(call.builder, shape, {kInt64}, values));
}

void import_constant(Call& call) {
  if (call.has("value")) {
    call.outputs[0] = call.graph.load(call.attribute("value").tensor);
  } else if (call.has("value_float")) {
    call.give(call.constant(call.number("value_float", 0)));
  } else if (call.has("value_floats")) {
    const std::vector<float>& values = call.attribute("value_floats").numbers;
    call.give(add_floats(call.builder, {std::ssize(values)}, values));
  } else if (call.has("value_int")) {
    give_integers(call, {}, {call.integer("value_int")});
  } else {
    require(call.has("value_ints"), Code::Unsupported,
            "the data type must be a dense numeric one, but the value is text or sparse");
    const Integers& values = call.attribute("value_ints").integers;
    give_integers(call, {std::ssize(values)}, values);
  }
}

void import_constant_of_shape(Call& call) {
  Value value = call.has("value") ? call.graph.load(call.attribute("value").tensor)
                                  : Value{call.constant(0), kFloat32};
  value.tensor =
      broadcast(call.builder, call.builder.reshape(value.tensor, {}), shape_of(call.integers(0)));
  call.outputs[0] = value;
}

void import_range(Call& call) {
  const auto operand = [&](size_t index) -> long double {
    if (!call.input(index).is_float()) return call.single_integer(index);
    const std::vector<float> values = call.numbers(index);
    require(values.size() == 1, Code::InvalidModel, "input {} must have 1 element", index);
    return values[0];
  };
  const long double start = operand(0);
  const long double step = operand(2);
  long double steps = (operand(1) - start) / step;
  if (call.input(0).is_float()) steps = static_cast<float>(steps);
  require(std::isfinite(steps), Code::InvalidModel, "the range must be finite, and its step not 0");
  const int64_t count =
      call.builder.count_list(std::clamp<long double>(std::ceil(steps), 0, 0x1p62));
  const auto values = [&]<class Element>(std::vector<Element> list) {
    for (int64_t index = 0; index < count; ++index) list.push_back(start + index * step);
    return list;
  };
  call.give(call.input(0).is_float()
                ? add_floats(call.builder, {count}, values(std::vector<float>()))
                : add_integers(call.builder, {count}, {call.input(0).type}, values(Integers())));
}

void import_shape(Call& call) {
  const Shape shape = call.shape();
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank());
  };
  const int64_t first = bound(call.integer("start", 0));
  const int64_t last = std::max(first, bound(call.integer("end", shape.rank())));
  give_integers(call, {last - first}, {shape.begin() + first, shape.begin() + last});
}

void give_reshaped(Call& call, const Shape& shape) {
  call.give(call.builder.reshape(call.stored(), shape));
}

void import_reshape(Call& call) {
  const Shape input = call.shape();
  Shape shape = shape_of(call.integers(1));
  int inferred = -1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 0 && !call.flag("allowzero")) {
      shape[axis] = input[resolve_axis(axis, input.rank())];
    } else if (shape[axis] == -1 && inferred < 0) {
      shape[inferred = axis] = 1;
    }
  }
  if (inferred >= 0) shape[inferred] = input.elements() / std::max<int64_t>(shape.elements(), 1);
  give_reshaped(call, shape);
}

void import_flatten(Call& call) {
  const Shape shape = call.shape();
  const int64_t given = call.integer("axis", 1);
  const int axis = given == shape.rank() ? shape.rank() : resolve_axis(given, shape.rank());
  give_reshaped(call, {shape.product(0, axis), shape.product(axis, shape.rank())});
}

void import_squeeze(Call& call) {
  const Shape shape = call.shape();
  std::vector<int32_t> axes = resolve_axes(call.integers(1, "axes"), shape.rank());
  if (axes.empty()) {
    axes = axis_range(0, shape.rank());
    std::erase_if(axes, [&](int32_t axis) { return shape[axis] != 1; });
  }
  give_reshaped(call, without_axes(shape, axes));
}

void import_unsqueeze(Call& call) {
  const Shape input = call.shape();
  const Integers given = call.integers(1, "axes");
  Shape shape = shape_of(Integers(input.rank() + given.size(), 1));
  const std::vector<int32_t> axes = resolve_axes(given, shape.rank());
  const int64_t* extent = input.begin();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (std::count(axes.begin(), axes.end(), axis) == 0) shape[axis] = *extent++;
  }
  give_reshaped(call, shape);
}

constexpr OperatorImporter kOperators[] = {
    {"Constant", import_constant},
    {"ConstantOfShape", import_constant_of_shape},
    {"Flatten", import_flatten},
    {"Range", import_range},
    {"Reshape", import_reshape},
    {"Shape", import_shape},
    {"Size", [](Call& call) { give_integers(call, {}, {call.shape().elements()}); }},
    {"Squeeze", import_squeeze},
    {"Unsqueeze", import_unsqueeze},
};

}  // namespace

std::span<const OperatorImporter> shape_operators() {
  return kOperators;
}

}  // namespace npu::onnx
