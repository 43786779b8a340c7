// SPDX-License-Identifier: MIT
#include "userspace/compiler/onnx/quantization.h"

#include <algorithm>
#include <cmath>

namespace npu::onnx {
namespace {

// Nothing unless it is constant, and per tensor or per axis.
std::optional<Quantization> constant_quantization(Graph& graph, const Scaling& scaling,
                                                  const Shape& shape) {
  if (!scaling.scale || scaling.block != 0) return {};
  const Tensor& scale = graph.builder.tensor(scaling.scale.tensor);
  if (!scale.constant || scale.type != kFloat32) return {};
  const std::span scales = scale.constant->as<float>();
  if (scales.size() > 1 && (scale.shape.rank() != 1 || shape.rank() == 0)) return {};
  graph.builder.count_list(std::ssize(scales));
  const auto usable = [](float value) { return std::isfinite(value) && value > 0; };
  if (scales.empty() || !std::all_of(scales.begin(), scales.end(), usable)) return {};
  Quantization quantization{{scales.begin(), scales.end()}, std::vector<int32_t>(scales.size())};
  if (scales.size() > 1) quantization.axis = resolve_axis(scaling.axis, shape.rank());
  if (!scaling.zero_point) return quantization;
  const Tensor& zero_point = graph.builder.tensor(scaling.zero_point.tensor);
  const int64_t count = zero_point.shape.elements();
  if (!zero_point.constant || (count != 1 && count != std::ssize(scales))) return {};
  const Integers zero_points = integer_elements(zero_point);
  for (size_t index = 0; index < scales.size(); ++index) {
    quantization.zero_points[index] = zero_points[zero_points.size() == 1 ? 0 : index];
  }
  return quantization;
}

// A scale or zero point as float32 that broadcasts to `shape`.
TensorId spread(Call& call, Value parameter, const Scaling& scaling, const Shape& shape) {
  const TensorId values = call.cast(call.graph.plain(parameter), kFloat32);
  const Shape given = call.builder.shape(values);
  if (given.elements() == 1) return call.builder.reshape(values, {});
  if (scaling.block == 0 && given.rank() > 1) return values;
  const int axis = resolve_axis(scaling.axis, shape.rank());
  if (scaling.block <= 0) return call.along(values, axis, shape.rank());
  Integers blocks(call.builder.count_list(shape[axis]));
  for (int64_t index = 0; index < shape[axis]; ++index) blocks[index] = index / scaling.block;
  return call.gather(values, axis, blocks);
}

// The scaling that a node gives as the two inputs after `operand`, if they are known by now.
std::optional<Scaling> scaling_after(Graph& graph, const NodeMessage& node, size_t operand) {
  if (operand + 1 >= node.inputs.size()) return {};
  const std::string_view zero_point =
      operand + 2 < node.inputs.size() ? node.inputs[operand + 2] : "";
  const Scaling scaling{graph.find(node.inputs[operand + 1]), graph.find(zero_point)};
  if (!scaling.zero_point && !zero_point.empty()) return {};
  return scaling;
}

std::optional<Encoding> encoding_given_by(Graph& graph, const NodeMessage& node) {
  if (node.type != "QuantizeLinear") return {};
  const std::optional<Scaling> scaling = scaling_after(graph, node, 0);
  if (!scaling) return {};
  if (scaling->zero_point) return byte_encoding(graph, *scaling, scaling->zero_point.type);
  const int64_t code = Attributes(node).integer("output_dtype", 0);
  return byte_encoding(graph, *scaling, code == 0 ? kUInt8 : supported_type(code));
}

bool commutes_with_quantizing(const NodeMessage& node) {
  constexpr std::string_view kTypes[] = {"Clip",    "Flatten", "Identity",  "MaxPool",  "Relu",
                                         "Reshape", "Squeeze", "Transpose", "Unsqueeze"};
  return node.domain.empty() && node.outputs.size() == 1 &&
         std::count(std::begin(kTypes), std::end(kTypes), node.type) > 0;
}

// The bias in units of input scale times weight scale, or kAbsent if it does not fit.
TensorId integer_bias(Call& call, Value bias, float input_scale, const Quantization& weight_scales,
                      int64_t channels) {
  const Tensor given = call.builder.tensor(bias.tensor);
  if (!given.constant || given.shape.elements() != channels) return kAbsent;
  call.builder.count_list(channels);
  Integers sums = given.quantized() ? integer_elements(given) : Integers(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double unit = input_scale * weight_scales.scale(channel);
    double sum = 0;
    if (given.quantized()) {
      const int64_t index = channel % std::ssize(given.quantization.scales);
      const double ratio = given.quantization.scale(index) / unit;
      sum = sums[channel] - given.quantization.zero_point(index);
      // Tools round the product of the scales in their own ways.
      if (std::abs(ratio - 1) > 1e-6) sum *= ratio;
    } else {
      sum = given.constant->as<float>()[channel] / unit;
    }
    if (!(sum >= INT32_MIN && sum <= INT32_MAX)) return kAbsent;
    sums[channel] = std::llround(sum);
  }
  return add_integers(call.builder, {channels}, {kInt32}, sums);
}

// The scales of one group's output channels serve every group.
Quantization scales_by_channel(const Quantization& scales, int64_t channels) {
  if (scales.axis < 0) return scales;
  Quantization result{.axis = 0};
  for (int64_t channel = 0; channel < channels; ++channel) {
    result.scales.push_back(scales.scale(channel % std::ssize(scales.scales)));
    result.zero_points.push_back(scales.zero_point(channel % std::ssize(scales.scales)));
  }
  return result;
}

TensorId ones_for(Call& call, const IntegerOperand& operand) {
  const Encoding encoding{call.builder.tensor(operand.tensor).type, Quantization::per_tensor(1, 0)};
  return broadcast(call.builder, add_integers(call.builder, {}, encoding, {1}), operand.ones);
}

}  // namespace

Value dequantize(Call& call, Value stored, const Scaling& scaling) {
  GraphBuilder& builder = call.builder;
  require(!stored.is_float() && scaling.scale.is_float(), Code::InvalidModel,
          "the input must be of an integer type and the scale of a float type");
  const Shape shape = builder.shape(stored.tensor);
  if (auto quantization = constant_quantization(call.graph, scaling, shape)) {
    return {relabel(builder, stored.tensor, *std::move(quantization)), scaling.scale.type};
  }
  TensorId real = call.cast(call.graph.plain(stored), kFloat32);
  if (scaling.zero_point) {
    real =
        call.binary(BinaryKind::Subtract, real, spread(call, scaling.zero_point, scaling, shape));
  }
  return {call.binary(BinaryKind::Multiply, real, spread(call, scaling.scale, scaling, shape)),
          scaling.scale.type};
}

Value quantize(Call& call, Value real, const Scaling& scaling, DataType type) {
  const Shape shape = call.builder.shape(real.tensor);
  if (auto quantization = constant_quantization(call.graph, scaling, shape)) {
    return {quantize_to(call, real, {type, *std::move(quantization)}), type};
  }
  TensorId steps = call.cast(call.graph.plain(real), kFloat32);
  steps = call.binary(BinaryKind::Divide, steps, spread(call, scaling.scale, scaling, shape));
  if (scaling.zero_point) {
    steps = call.binary(BinaryKind::Add, call.unary(UnaryKind::RoundEven, steps),
                        spread(call, scaling.zero_point, scaling, shape));
  }
  const TensorId stored =
      quantize_to(call, {steps, kFloat32}, {type, Quantization::per_tensor(1, 0)});
  return {relabel(call.builder, stored, {}), type};
}

TensorId quantize_to(Call& call, Value real, const Encoding& encoding) {
  const Tensor& held = call.builder.tensor(real.tensor);
  if (real.is_float() && held.type == encoding.type && held.quantization == encoding.quantization) {
    return real.tensor;
  }
  return call.builder.add(format::ConvertT{}, {call.cast(call.graph.plain(real), kFloat32)},
                          encoding, kEven);
}

std::optional<Encoding> byte_encoding(Graph& graph, const Scaling& scaling, DataType type) {
  std::optional<Quantization> quantization = constant_quantization(graph, scaling, {});
  if (!quantization || !is_byte(type)) return {};
  return Encoding{type, *std::move(quantization)};
}

std::optional<Encoding> encoding_ahead(Graph& graph, std::string_view name) {
  constexpr int kFurthest = 8;
  for (int distance = 0; distance < kFurthest; ++distance) {
    const Graph::Entry& entry = graph.entry(name);
    const auto& readers = entry.readers;
    const auto reads_first = [&](const NodeMessage* node) { return node->inputs[0] == name; };
    if (entry.is_output || readers.empty() ||
        !std::all_of(readers.begin(), readers.end(), reads_first)) {
      return {};
    }
    if (readers.size() == 1 && commutes_with_quantizing(*readers[0])) {
      name = readers[0]->outputs[0];
      continue;
    }
    std::optional<Encoding> first = encoding_given_by(graph, *readers[0]);
    const auto agrees = [&](const NodeMessage* node) {
      const std::optional<Encoding> own = encoding_given_by(graph, *node);
      return own && own->type == first->type && own->quantization == first->quantization;
    };
    if (first && std::all_of(readers.begin() + 1, readers.end(), agrees)) return first;
    return {};
  }
  return {};
}

Quantization quantization_as_read(Graph& graph, std::string_view name, DataType type) {
  if (!is_byte(type)) return {};
  for (const NodeMessage* node : graph.entry(name).readers) {
    if (node->type != "DequantizeLinear" && !node->type.starts_with("QLinear")) continue;
    const auto operand = std::find(node->inputs.begin(), node->inputs.end(), name);
    try {
      const auto scaling = scaling_after(graph, *node, operand - node->inputs.begin());
      const auto encoding = scaling ? byte_encoding(graph, *scaling, type) : std::nullopt;
      return encoding ? encoding->quantization : Quantization{};
    } catch (const Failure&) {
      break;  // The node reports it in its turn.
    }
  }
  return {};
}

Operands::Operands(Call& call, int channel_axis, int64_t channels, Value given_bias) {
  GraphBuilder& builder = call.builder;
  const Tensor held = builder.tensor(call.input(1).tensor);
  const Quantization& scales = held.quantization;
  const bool integers = call.is_quantized(0) && call.input(1).is_float() && is_byte(held.type) &&
                        held.shape.rank() >= 2 && held.shape.elements() > 0 &&
                        (scales.axis < 0 || scales.axis == channel_axis);
  const auto plain_bias = [&] {
    return given_bias ? builder.reshape(call.graph.plain(given_bias), {channels}) : kAbsent;
  };
  std::optional<Encoding> target;
  if (integers) {
    if (scales.axis >= 0) builder.count_list(channels);
    weight_scales = scales_by_channel(scales, channels);
    target = call.target();
  }
  if (target && given_bias) {
    const float input_scale = builder.tensor(call.stored()).quantization.scale();
    if (given_bias.is_float())
      bias = integer_bias(call, given_bias, input_scale, weight_scales, channels);
    if (bias == kAbsent) target.reset();
  }
  // The device has no quick way to plain depthwise sums, and longer sums could overflow.
  constexpr int64_t kLongestSum = INT32_MAX / (255 * 255);
  if (target || (integers && held.shape[1 - channel_axis] > 1 &&
                 held.shape.elements() / held.shape[channel_axis] <= kLongestSum)) {
    input = call.stored();
    weights = relabel(builder, call.input(1).tensor, {});
    output = target.value_or(Encoding{kInt32});
    if (!target) real_bias = plain_bias();
    return;
  }
  weight_scales = {};
  input = call.reals(0);
  weights = call.reals(1);
  bias = plain_bias();
}

TensorId Operands::finished(Call& call, TensorId result) const {
  if (output.type != kInt32) return result;
  std::vector<float> units = weight_scales.scales;
  for (float& unit : units) unit *= call.builder.tensor(input).quantization.scale();
  const Shape shape{std::ssize(units)};
  const TensorId factors = add_floats(call.builder, shape, std::move(units));
  result = call.binary(BinaryKind::Multiply, call.cast(result, kFloat32), factors);
  return real_bias == kAbsent ? result : call.binary(BinaryKind::Add, result, real_bias);
}

TensorId Operands::labelled(GraphBuilder& builder, TensorId arranged) const {
  return relabel(builder, arranged, weight_scales);
}

IntegerOperand::IntegerOperand(Call& call, TensorId plain, Value given_zero_point,
                               int channel_axis) {
  require_type(call.builder.tensor(plain), "each operand", {kInt8, kUInt8});
  Quantization label = Quantization::per_tensor(1, 0);
  if (given_zero_point) {
    zero_point = call.graph.plain(given_zero_point);
    const Tensor& given = call.builder.tensor(zero_point);
    const size_t count = given.shape.elements();
    if (given.constant && (count == 1 || channel_axis >= 0)) {
      call.builder.count_list(count);
      const Integers values = integer_elements(given);
      label = {std::vector<float>(count, 1),
               {values.begin(), values.end()},
               count == 1 ? -1 : channel_axis};
      zero_point = kAbsent;
    } else if (count == 1) {
      zero_point = call.builder.reshape(zero_point, {});
    }
  }
  tensor = relabel(call.builder, plain, std::move(label));
}

// (a - y)(b - z) = (ab - y 1b) - z (a1 - y 11)
TensorId integer_sums(Call& call, const IntegerOperand& left, const IntegerOperand& right,
                      const std::function<TensorId(TensorId, TensorId)>& product) {
  const auto less = [&](TensorId sums, TensorId zero_point, TensorId with_ones) {
    return call.binary(BinaryKind::Subtract, sums,
                       call.binary(BinaryKind::Multiply, with_ones, call.cast(zero_point, kInt32)));
  };
  const auto left_times = [&](TensorId other) {
    const TensorId sums = product(left.tensor, other);
    if (left.zero_point == kAbsent) return sums;
    return less(sums, left.zero_point, product(ones_for(call, left), other));
  };
  const TensorId sums = left_times(right.tensor);
  if (right.zero_point == kAbsent) return sums;
  return less(sums, right.zero_point, left_times(ones_for(call, right)));
}

}  // namespace npu::onnx
