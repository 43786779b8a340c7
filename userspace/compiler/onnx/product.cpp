// SPDX-License-Identifier: MIT
#include "userspace/compiler/onnx/call.h"
#include "userspace/compiler/onnx/quantization.h"

namespace npu::onnx {
namespace {

// Input 0 times the matrix that is input 1, whose output channels run along `channel_axis`.
TensorId fully_connected(Call& call, int channel_axis, Value bias) {
  if (Shape shape = call.shape();
      shape.rank() > 0 && shape[shape.rank() - 1] == 0 && call.shape(1)[1 - channel_axis] == 0) {
    // Sums of nothing, which the device has no kernel for.
    shape[shape.rank() - 1] = call.shape(1)[channel_axis];
    const TensorId zeros = broadcast(call.builder, call.constant(0), shape);
    return bias ? call.binary(BinaryKind::Add, zeros, call.graph.plain(bias)) : zeros;
  }
  const Operands operands(call, channel_axis, call.shape(1)[channel_axis], bias);
  const TensorId weights =
      operands.labelled(call.builder, call.move_axis(operands.weights, channel_axis, 0));
  return call.builder.add(format::FullyConnectedT{}, {operands.input, weights, operands.bias},
                          operands.output, kEven);
}

void import_gemm(Call& call) {
  using enum format::BinaryKind;
  require_rank(call.builder.tensor(call.input(1).tensor), "B", 2);
  if (call.flag("transA") && call.shape().rank() > 1) {
    call.inputs[0].tensor = call.move_axis(call.stored(), -1, -2);
  }
  const int channel_axis = call.flag("transB") ? 0 : 1;
  const int64_t channels = call.shape(1)[channel_axis];
  const float alpha = call.number("alpha", 1);
  const float beta = call.has_input(2) ? call.number("beta", 1) : 0;
  const Shape addend = beta == 0 ? Shape{channels} : call.shape(2);
  if (alpha == 1 && (beta == 0 || beta == 1) &&
      (addend == Shape{channels} || addend == Shape{1, channels})) {
    return call.give(fully_connected(call, channel_axis, beta == 0 ? Value{} : call.input(2)));
  }
  call.own_target.emplace();
  const auto times = [&](TensorId tensor, float factor) {
    return factor == 1 ? tensor : call.binary(Multiply, tensor, call.constant(factor));
  };
  const TensorId product = times(fully_connected(call, channel_axis, {}), alpha);
  call.give(beta == 0 ? product : call.binary(Add, product, times(call.reals(2), beta)));
}

// As in NumPy, a vector is a row on the left and a column on the right, and that axis is dropped.
class VectorAxes {
 public:
  explicit VectorAxes(const Call& call) : left_(call.shape(0)), right_(call.shape(1)) {
    require(left_.rank() > 0 && right_.rank() > 0, Code::InvalidModel,
            "the operands must not be scalars");
  }

  Shape left() const { return left_.rank() == 1 ? Shape{1, left_[0]} : left_; }
  Shape right() const { return right_.rank() == 1 ? Shape{right_[0], 1} : right_; }

  TensorId drop_from(GraphBuilder& builder, TensorId product) const {
    const Shape shape = builder.shape(product);
    std::vector<int32_t> axes;
    if (left_.rank() == 1) axes.push_back(shape.rank() - 2);
    if (right_.rank() == 1) axes.push_back(shape.rank() - 1);
    return builder.reshape(product, without_axes(shape, axes));
  }

 private:
  Shape left_;
  Shape right_;
};

bool has_weights(const Call& call) {
  return call.is_constant(1) && call.shape(1).rank() == 2;
}

void import_matrix_product(Call& call) {
  if (has_weights(call) && call.input(0).is_float()) return call.give(fully_connected(call, 1, {}));
  GraphBuilder& builder = call.builder;
  const VectorAxes axes(call);
  const std::optional<Encoding> target =
      call.is_quantized(0) && call.is_quantized(1) ? call.target() : std::nullopt;
  const TensorId left = builder.reshape(target ? call.stored(0) : call.plain(0), axes.left());
  const TensorId right = builder.reshape(target ? call.stored(1) : call.plain(1), axes.right());
  const TensorId product = builder.add(format::MatrixProductT{}, {left, right},
                                       target.value_or(builder.encoding(left)), kEven);
  call.give(axes.drop_from(builder, product));
}

void import_integer_product(Call& call) {
  GraphBuilder& builder = call.builder;
  const VectorAxes axes(call);
  const bool weighted = has_weights(call);
  const int64_t depth = axes.left()[axes.left().rank() - 1];
  call.inputs.resize(4);

  IntegerOperand left(call, builder.reshape(call.plain(0), axes.left()), call.inputs[2]);
  left.ones = {1, depth};
  if (left.zero_point != kAbsent && builder.shape(left.zero_point).rank() == 1) {
    left.zero_point = call.along(left.zero_point, 0, 2);
  }
  const TensorId matrix = builder.reshape(call.plain(1), axes.right());
  IntegerOperand right(call, weighted ? call.move_axis(matrix, 1, 0) : matrix, call.inputs[3],
                       weighted ? 0 : -1);
  right.ones = weighted ? Shape{1, depth} : Shape{depth, 1};

  const TensorId sums = integer_sums(call, left, right, [&](TensorId rows, TensorId other) {
    return weighted ? builder.add(format::FullyConnectedT{}, {rows, other}, {kInt32}, kEven)
                    : builder.add(format::MatrixProductT{}, {rows, other}, {kInt32}, kEven);
  });
  call.give(axes.drop_from(builder, sums));
}

constexpr OperatorImporter kOperators[] = {
    {"Gemm", import_gemm},
    {"MatMul", import_matrix_product},
    {"MatMulInteger", import_integer_product},
};

}  // namespace

std::span<const OperatorImporter> product_operators() {
  return kOperators;
}

}  // namespace npu::onnx
