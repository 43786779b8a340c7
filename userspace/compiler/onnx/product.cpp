// SPDX-License-Identifier: MIT
#include <algorithm>
#include <map>
#include <sstream>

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
  return operands.finished(
      call, call.builder.add(format::FullyConnectedT{}, {operands.input, weights, operands.bias},
                             operands.output, kEven));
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

// An operand of Einsum, with a letter for each axis. An ellipsis's axes have digits.
struct Term {
  TensorId tensor;
  std::string letters;

  bool has(char letter) const { return letters.contains(letter); }
};

constexpr std::string_view kEllipsisDigits = "76543210";

std::string with_digits(std::string letters, size_t count) {
  const size_t ellipsis = letters.find("...");
  if (ellipsis == std::string::npos || count > kEllipsisDigits.size()) return letters;
  return letters.replace(ellipsis, 3, kEllipsisDigits.substr(kEllipsisDigits.size() - count));
}

class Einsum {
 public:
  explicit Einsum(Call& call) : call_(call), builder_(call.builder) {
    std::string equation(call.attribute("equation").text);
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    std::istringstream operands(equation.substr(0, arrow) + ',');
    for (std::string letters; std::getline(operands, letters, ',');) add_term(letters);
    require(terms_.size() == call.inputs.size(), Code::InvalidModel,
            "the equation has {} operands for {} inputs", terms_.size(), call.inputs.size());
    const auto is_digit = [](const auto& entry) { return entry.first <= '9'; };
    result_ = with_digits(arrow == std::string::npos ? "..." : equation.substr(arrow + 2),
                          std::ranges::count_if(extents_, is_digit));
    for (const auto& [letter, uses] : uses_) {
      if (arrow == std::string::npos && letter > '9' && uses == 1) result_ += letter;
    }
    for (const char letter : result_) {
      require(extents_.contains(letter), Code::InvalidModel, "no operand has the result's '{}'",
              letter);
      ++uses_[letter];
    }
  }

  TensorId evaluate() {
    Term product = taken(terms_[0]);
    for (const Term& term : std::span(terms_).subspan(1)) product = multiplied(product, term);
    return arranged(product, result_);
  }

 private:
  void add_term(const std::string& given) {
    const TensorId tensor = call_.plain(terms_.size());
    const Shape shape = builder_.shape(tensor);
    const std::string letters = with_digits(given, shape.rank() + 3 - given.size());
    require_rank(builder_.tensor(tensor), "an operand of this equation", letters.size());
    for (int axis = 0; axis < shape.rank(); ++axis) {
      int64_t& extent = extents_.try_emplace(letters[axis], 1).first->second;
      if (extent == 1) extent = shape[axis];
      ++uses_[letters[axis]];
    }
    terms_.push_back({tensor, letters});
  }

  Shape shape_of_letters(std::string_view letters) const {
    Shape shape;
    for (const char letter : letters) shape.push_back(extents_.at(letter));
    return shape;
  }

  // Broadcast in full, and with the diagonal of any two axes that share a letter.
  Term taken(Term term) {
    for (const char letter : term.letters) --uses_[letter];
    term.tensor = broadcast(builder_, term.tensor, shape_of_letters(term.letters));
    for (int axis = std::ssize(term.letters) - 1; axis > 0; --axis) {
      const int first = term.letters.find(term.letters[axis]);
      if (first == axis) continue;
      const int64_t extent = extents_.at(term.letters[axis]);
      term.tensor = call_.move_axis(term.tensor, axis, first + 1);
      term.letters.erase(axis, 1);
      Shape merged = shape_of_letters(term.letters);
      merged[first] *= extent;
      Integers diagonal(builder_.count_list(extent));
      for (int64_t index = 0; index < extent; ++index) diagonal[index] = index * (extent + 1);
      term.tensor = call_.gather(builder_.reshape(term.tensor, merged), first, diagonal);
    }
    return term;
  }

  // With the axes of `letters` in that order, and the others summed.
  TensorId arranged(const Term& term, const std::string& letters) {
    std::vector<int32_t> order;
    for (const char letter : letters) order.push_back(term.letters.find(letter));
    std::vector<int32_t> summed = axis_range(0, term.letters.size());
    std::erase_if(summed, [&](int32_t axis) { return std::ranges::count(order, axis) > 0; });
    order.insert(order.end(), summed.begin(), summed.end());
    const TensorId sums = call_.reduce(ReduceKind::Sum, term.tensor, summed);
    return builder_.reshape(builder_.transpose(sums, order), shape_of_letters(letters));
  }

  Term multiplied(const Term& left, const Term& next) {
    const Term right = taken(next);
    std::string batch;
    std::string rows;
    std::string depth;
    std::string columns;
    for (const char letter : left.letters) {
      if (right.has(letter)) (uses_[letter] > 0 ? batch : depth) += letter;
      if (!right.has(letter) && uses_[letter] > 0) rows += letter;
    }
    for (const char letter : right.letters) {
      if (!left.has(letter) && uses_[letter] > 0) columns += letter;
    }
    const auto matrices = [&](const Term& term, const std::string& down, const std::string& along) {
      return builder_.reshape(
          arranged(term, batch + down + along),
          {shape_of_letters(batch).elements(), shape_of_letters(down).elements(),
           shape_of_letters(along).elements()});
    };
    const TensorId product = builder_.add(
        format::MatrixProductT{}, {matrices(left, rows, depth), matrices(right, depth, columns)});
    const std::string letters = batch + rows + columns;
    return {builder_.reshape(product, shape_of_letters(letters)), letters};
  }

  Call& call_;
  GraphBuilder& builder_;
  std::vector<Term> terms_;
  std::string result_;
  std::map<char, int64_t> extents_;
  std::map<char, int> uses_;  // by the result and the terms that are still to come
};

constexpr OperatorImporter kOperators[] = {
    {"Einsum", [](Call& call) { call.give(Einsum(call).evaluate()); }},
    {"Gemm", import_gemm},
    {"MatMul", import_matrix_product},
    {"MatMulInteger", import_integer_product},
};

}  // namespace

std::span<const OperatorImporter> product_operators() {
  return kOperators;
}

}  // namespace npu::onnx
