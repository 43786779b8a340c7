// SPDX-License-Identifier: MIT
// A QLinear operator is its float counterpart between DequantizeLinear and QuantizeLinear, and is
// imported as that; the counterpart then picks the integer kernels as it does for such a model.
#include <algorithm>

#include "userspace/compiler/onnx/call.h"
#include "userspace/compiler/onnx/quantization.h"

namespace npu::onnx {
namespace {

Scaling scaling_at(const Call& call, size_t index, int64_t axis = 1) {
  return {call.input(index), call.has_input(index + 1) ? call.input(index + 1) : Value{}, axis};
}

Scaling scaling_by_attributes(const Call& call) {
  Scaling scaling = scaling_at(call, 1, call.integer("axis", 1));
  scaling.block = call.integer("block_size", 0);
  return scaling;
}

DataType output_type(const Call& call, DataType absent) {
  const int64_t code = call.integer("output_dtype", 0);
  return code == 0 ? absent : supported_type(code);
}

void import_quantize(Call& call) {
  const Scaling scaling = scaling_by_attributes(call);
  const DataType type = scaling.zero_point ? scaling.zero_point.type : output_type(call, kUInt8);
  call.outputs[0] = quantize(call, call.input(0), scaling, type);
}

void import_dequantize(Call& call) {
  Value real = dequantize(call, call.input(0), scaling_by_attributes(call));
  real.type = output_type(call, real.type);
  require(real.is_float(), Code::InvalidModel, "the output must be of a float type");
  call.outputs[0] = real;
}

void import_dynamic_quantize(Call& call) {
  using enum format::BinaryKind;
  const TensorId input = call.reals();
  const auto extreme = [&](ReduceKind kind) {
    // The last axis last, which the device can do on a tensor as it holds it.
    const int rank = call.shape().rank();
    const TensorId row = call.reduce(kind, input, axis_range(0, rank - 1));
    return call.builder.reshape(call.reduce(kind, row, axis_range(0, rank)), {});
  };
  const TensorId zero = call.constant(0);
  const TensorId lowest = call.clamp(extreme(ReduceKind::Minimum), {.maximum = 0});
  const TensorId highest = call.clamp(extreme(ReduceKind::Maximum), {.minimum = 0});
  const TensorId range = call.binary(Subtract, highest, lowest);
  const TensorId step = call.binary(Divide, range, call.constant(UINT8_MAX));
  const Value scale{call.select(call.binary(Equal, range, zero), call.constant(1), step), kFloat32};
  const Value zero_point =
      quantize(call, {call.unary(UnaryKind::Negate, lowest), kFloat32}, {scale}, kUInt8);
  call.outputs[0] = quantize(call, call.input(0), {scale, zero_point}, kUInt8);
  call.give(scale.tensor, 1);
  call.give(zero_point.tensor, 2);
}

// The operand at `index`, with the scale and zero point that follow it.
Value real_at(Call& call, size_t index, int64_t axis = 1) {
  return dequantize(call, call.input(index), scaling_at(call, index + 1, axis));
}

// An int32 bias is in units of the product of the first two operands' scales.
Value real_bias(Call& call, size_t index, float alpha = 1) {
  if (!call.has_input(index)) return {};
  TensorId unit = call.binary(BinaryKind::Multiply, call.reals(1), call.reals(4));
  if (alpha != 1) unit = call.binary(BinaryKind::Multiply, unit, call.constant(alpha));
  return dequantize(call, call.input(index), {{unit, kFloat32}, {}, -1});
}

// `scale` is the input that holds the result's.
void import_as(Call& call, std::string_view counterpart, std::vector<Value> operands, size_t scale,
               DataType usual_type) {
  const Scaling scaling = scaling_at(call, scale);
  const DataType type = scaling.zero_point ? scaling.zero_point.type : usual_type;
  call.own_target = byte_encoding(call.graph, scaling, type);
  call.inputs = std::move(operands);
  const bool channels_last = call.flag("channels_last");
  if (channels_last) call.inputs[0].tensor = call.move_axis(call.stored(), -1, 1);
  importer_of(counterpart).import(call);
  Value& result = call.outputs[0];
  if (channels_last) result.tensor = call.move_axis(result.tensor, 1, -1);
  result = quantize(call, result, scaling, type);
}

std::string_view counterpart_of(const Call& call) {
  return call.node.type.substr(std::string_view("QLinear").size());
}

void import_with_one_operand(Call& call) {
  import_as(call, counterpart_of(call), {real_at(call, 0)}, 3, call.input(0).type);
}

void import_with_two_operands(Call& call) {
  import_as(call, counterpart_of(call), {real_at(call, 0, -2), real_at(call, 3, -1)}, 6,
            call.input(0).type);
}

void import_convolution(Call& call) {
  import_as(call, "Conv", {real_at(call, 0), real_at(call, 3, 0), real_bias(call, 8)}, 6,
            call.input(0).type);
}

void import_gemm(Call& call) {
  std::vector<Value> operands{real_at(call, 0), real_at(call, 3, call.flag("transB") ? 0 : 1),
                              real_bias(call, 6, call.number("alpha", 1))};
  if (call.has_input(7)) return import_as(call, "Gemm", std::move(operands), 7, call.input(0).type);
  call.inputs = std::move(operands);
  importer_of("Gemm").import(call);
}

void import_concat(Call& call) {
  std::vector<Value> parts;
  for (size_t index = 2; index < call.inputs.size(); index += 3) {
    parts.push_back(real_at(call, index));
  }
  import_as(call, "Concat", std::move(parts), 0, call.input(2).type);
}

void import_where(Call& call) {
  import_as(call, "Where", {call.input(0), real_at(call, 1), real_at(call, 4)}, 7,
            call.input(1).type);
}

// Its weights are transposed, with a scale for each direction or also for each column. They are
// dequantised here, and the activations stay in float32.
void import_dynamic_lstm(Call& call) {
  constexpr size_t kFirstScale = 8;
  for (const size_t index : {1, 2}) {
    const auto parameter = [&](size_t offset) {
      Value value = call.input(kFirstScale + 2 * (index - 1) + offset);
      const Shape shape = call.builder.shape(value.tensor);
      const int64_t directions = shape[resolve_axis(0, shape.rank())];
      value.tensor =
          call.builder.reshape(value.tensor, {directions, 1, shape.product(1, shape.rank())});
      return value;
    };
    const Value weights = dequantize(call, call.input(index), {parameter(0), parameter(1)});
    call.inputs[index] = {call.move_axis(call.graph.plain(weights), 1, 2), kFloat32};
  }
  importer_of("LSTM").import(call);
}

constexpr OperatorImporter kOperators[] = {
    {"DequantizeLinear", import_dequantize},
    {"DynamicQuantizeLinear", import_dynamic_quantize},
    {"QLinearConv", import_convolution},
    {"QLinearMatMul", import_with_two_operands},
    {"QuantizeLinear", import_quantize},
    {"com.microsoft.DequantizeLinear", import_dequantize},
    {"com.microsoft.DynamicQuantizeLSTM", import_dynamic_lstm},
    {"com.microsoft.QGemm", import_gemm},
    {"com.microsoft.QLinearAdd", import_with_two_operands},
    {"com.microsoft.QLinearAveragePool", import_with_one_operand},
    {"com.microsoft.QLinearConcat", import_concat},
    {"com.microsoft.QLinearGlobalAveragePool", import_with_one_operand},
    {"com.microsoft.QLinearLeakyRelu", import_with_one_operand},
    {"com.microsoft.QLinearMul", import_with_two_operands},
    {"com.microsoft.QLinearSigmoid", import_with_one_operand},
    {"com.microsoft.QLinearSoftmax", import_with_one_operand},
    {"com.microsoft.QLinearWhere", import_where},
    {"com.microsoft.QuantizeLinear", import_quantize},
};

}  // namespace

std::span<const OperatorImporter> quantized_operators() {
  return kOperators;
}

}  // namespace npu::onnx
