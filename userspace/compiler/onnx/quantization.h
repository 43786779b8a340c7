// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <optional>

#include "userspace/compiler/onnx/call.h"

namespace npu::onnx {

// A scale and a zero point, as QuantizeLinear and DequantizeLinear take them.
struct Scaling {
  Value scale;
  Value zero_point;
  int64_t axis = 1;
  int64_t block = 0;
};

// With constant scales these only label a tensor or convert it; otherwise they do the arithmetic.
Value dequantize(Call& call, Value stored, const Scaling& scaling);
Value quantize(Call& call, Value real, const Scaling& scaling, DataType type);
TensorId quantize_to(Call& call, Value real, const Encoding& encoding);
// Nothing unless the type has 8 bits and there is one constant scale.
std::optional<Encoding> byte_encoding(Graph& graph, const Scaling& scaling, DataType type);

// The byte_encoding() that every use of a float value will give it. It looks past the operators
// that commute with quantising.
std::optional<Encoding> encoding_ahead(Graph& graph, std::string_view name);
// The scale with which a model reads one of its 8-bit inputs, if any.
Quantization quantization_as_read(Graph& graph, std::string_view name, DataType type);

// The first two inputs of a convolution or a matrix product, and its bias: integers if the model
// quantises both, and else float32.
struct Operands {
  // `channel_axis` of the weights runs through the output channels, or those of one group.
  Operands(Call& call, int channel_axis, int64_t channels, Value bias);

  // For `weights`, once they are rearranged with the output channels first.
  TensorId labelled(GraphBuilder& builder, TensorId arranged) const;
  // The operator's result from the device's, whose last axis is the output channels.
  TensorId finished(Call& call, TensorId result) const;

  TensorId input = kAbsent;
  TensorId weights = kAbsent;
  TensorId bias = kAbsent;
  Encoding output{kFloat32};
  Quantization weight_scales;
  // For a result that the model does not quantise: it is added after the sums are scaled.
  TensorId real_bias = kAbsent;
};

// One side of ConvInteger or MatMulInteger.
struct IntegerOperand {
  // A constant zero point, or one for each index of `channel_axis`, becomes the tensor's label.
  IntegerOperand(Call& call, TensorId plain, Value given_zero_point, int channel_axis = -1);

  TensorId tensor;
  TensorId zero_point = kAbsent;  // still to be subtracted; it must broadcast to the sums
  Shape ones;                     // the smallest shape that the product takes on this side
};

// The int32 product of two operands less their zero points.
TensorId integer_sums(Call& call, const IntegerOperand& left, const IntegerOperand& right,
                      const std::function<TensorId(TensorId, TensorId)>& product);

}  // namespace npu::onnx
