// SPDX-License-Identifier: MIT
// Functions of one value. On a quantised tensor, each is a table.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "userspace/compiler/tflite/quantized_functions.h"
#include "userspace/compiler/tflite/source_node.h"

namespace npu::tflite {
namespace {

using format::UnaryKind;
using MakeFunction = std::function<StoredFunction(const Scaling&)>;

template <class Element>
Bytes tabulate(const StoredFunction& function, IntegerRange range) {
  std::vector<Element> table;
  table.reserve(range.highest - range.lowest + 1);
  for (int64_t stored = range.lowest; stored <= range.highest; ++stored) {
    const int64_t result = function(static_cast<int32_t>(stored));
    table.push_back(static_cast<Element>(std::clamp(result, range.lowest, range.highest)));
  }
  return Bytes::of(std::move(table));
}

TensorId look_up(const SourceNode& node, TensorId input, const MakeFunction& make) {
  const Tensor from = node.builder.tensor(input);
  const Encoding output = node.output();
  const Tensor to{.type = output.type, .quantization = output.quantization};
  require_type(from, "a quantised input", {kInt8, kUInt8, kInt16});
  require_type(to, "the output", {from.type});
  require_one_scale(from, "the input");
  require_one_scale(to, "the output");
  const Scaling scaling{from.type, from.quantization.scale(), from.quantization.zero_point(),
                        to.quantization.scale(), to.quantization.zero_point()};
  require(std::isfinite(scaling.output_scale) && scaling.output_scale > 0, Code::InvalidModel,
          "the output's scale must be positive, but is {}", scaling.output_scale);
  const IntegerRange range = range_of(from.type);
  require(scaling.output_zero >= range.lowest && scaling.output_zero <= range.highest,
          Code::InvalidModel, "the output has the zero point {}, which its type cannot hold",
          scaling.output_zero);
  require(from.type != kInt16 || (scaling.input_zero == 0 && scaling.output_zero == 0),
          Code::Unsupported, "int16 zero points must be 0, but are {} and {}", scaling.input_zero,
          scaling.output_zero);
  const Bytes entries = from.type == kInt16 ? tabulate<int16_t>(make(scaling), range)
                                            : tabulate<uint8_t>(make(scaling), range);
  const TensorId table = node.builder.add_constant({int64_t{1} << from.type.bits}, output, entries);
  return node.builder.add(format::LookupT{}, {input, table}, output);
}

Results apply(const SourceNode& node, const format::UnaryT& plain, const MakeFunction& quantized,
              Clamp clamp = {}) {
  const TensorId input = node.input(0);
  if (node.builder.tensor(input).quantized()) return look_up(node, input, quantized);
  return node.builder.add(plain, {input}, node.output(), {}, clamp);
}

// For a function that has no quantised form.
template <UnaryKind kind>
Results plain(const SourceNode& node) {
  return node.builder.add(format::UnaryT{.kind = kind}, {node.input(0)}, node.output());
}

template <UnaryKind kind, StoredFunction (*quantized)(const Scaling&)>
Results exact(const SourceNode& node) {
  return apply(node, {.kind = kind}, quantized);
}

Results apply_sampled(const SourceNode& node, const format::UnaryT& plain,
                      float (*function)(float)) {
  return apply(node, plain, [=](const Scaling& scaling) { return sampled(scaling, function); });
}

Results clamp_to(const SourceNode& node, Clamp bounds) {
  return apply(
      node, {.kind = UnaryKind::Clamp},
      [=](const Scaling& scaling) { return rectifier(scaling, bounds); }, bounds);
}

template <schema::Activation activation>
Results relu(const SourceNode& node) {
  return clamp_to(node, clamp_of(activation));
}

Results relu_to_one(const SourceNode& node) {
  return clamp_to(node, {0, 1});
}

Results leaky_relu(const SourceNode& node) {
  const float slope = node.options<schema::LeakyReluOptions>().alpha();
  require(std::isfinite(slope), Code::InvalidModel, "the slope must be finite, but is {}", slope);
  return apply(node, {.kind = UnaryKind::LeakyRelu, .alpha = slope},
               [=](const Scaling& scaling) { return leaky_rectifier(scaling, slope); });
}

Results swish(const SourceNode& node) {
  return apply(node, {.kind = UnaryKind::HardSwish, .alpha = 1.F / 6, .beta = 0.5F}, hard_swish);
}

Results elu(const SourceNode& node) {
  return apply_sampled(node, {.kind = UnaryKind::Elu, .alpha = 1},
                       [](float x) { return x < 0 ? std::expm1(x) : x; });
}

Results exponential(const SourceNode& node) {
  return apply_sampled(node, {.kind = UnaryKind::Exp}, [](float x) { return std::exp(x); });
}

Results square_root(const SourceNode& node) {
  return apply_sampled(node, {.kind = UnaryKind::Sqrt},
                       [](float x) { return std::sqrt(std::max(x, 0.F)); });
}

Results gelu(const SourceNode& node) {
  using std::numbers::sqrt2;
  if (!node.options<schema::GeluOptions>().approximate()) {
    return apply_sampled(node, {.kind = UnaryKind::Gelu}, [](float x) {
      return 0.5F * x * std::erfc(x * static_cast<float>(-sqrt2 / 2));
    });
  }
  return apply_sampled(node, {.kind = UnaryKind::GeluTanh}, [](float x) {
    constexpr auto kRootOfTwoOverPi = static_cast<float>(sqrt2 * std::numbers::inv_sqrtpi);
    return 0.5F * x * (1 + std::tanh(kRootOfTwoOverPi * (x + 0.044715F * x * x * x)));
  });
}

// It belongs here because it passes unlike uint8 inputs through a table first.
Results concatenate(const SourceNode& node) {
  const auto& options = node.options<schema::ConcatenationOptions>();
  const Encoding output = node.output();
  const bool scalars = node.shape(0).rank() == 0;
  const int axis = resolve_axis(options.axis(), scalars ? 1 : node.shape(0).rank());
  require(clamp_of(options.activation()) == Clamp{}, Code::Unsupported,
          "the fused activation must be NONE, but is {}",
          schema::EnumNameActivation(options.activation()));
  std::vector<TensorId> parts(node.input_count());
  for (size_t i = 0; i < parts.size(); ++i) {
    const Encoding part = node.builder.encoding(node.input(i));
    const bool rescaled = part.type.bits == 8 && !part.quantization.empty() &&
                          !output.quantization.empty() && part.quantization != output.quantization;
    parts[i] =
        rescaled ? look_up(node, node.input(i), concatenation_rescale) : node.input_as_output(i);
    if (scalars) parts[i] = node.builder.reshape(parts[i], {1});
  }
  return node.builder.add(format::ConcatenateT{.axis = axis}, std::move(parts));
}

constexpr Converter kConverters[] = {
    {"ABS", exact<UnaryKind::Abs, absolute_value>},
    {"CEIL", plain<UnaryKind::Ceil>},
    {"CONCATENATION", concatenate},
    {"COS", plain<UnaryKind::Cos>},
    {"ELU", elu},
    {"EXP", exponential},
    {"FLOOR", plain<UnaryKind::Floor>},
    {"GELU", gelu},
    {"HARD_SWISH", swish},
    {"LEAKY_RELU", leaky_relu},
    {"LOG", exact<UnaryKind::Log, natural_logarithm>},
    {"LOGICAL_NOT", plain<UnaryKind::Not>},
    {"LOGISTIC", exact<UnaryKind::Logistic, logistic>},
    {"NEG", plain<UnaryKind::Negate>},
    {"RELU", relu<schema::Activation::RELU>},
    {"RELU6", relu<schema::Activation::RELU6>},
    {"RELU_0_TO_1", relu_to_one},
    {"RELU_N1_TO_1", relu<schema::Activation::RELU_N1_TO_1>},
    {"ROUND", plain<UnaryKind::RoundEven>},
    {"RSQRT", exact<UnaryKind::Rsqrt, reciprocal_square_root>},
    {"SIGN", plain<UnaryKind::Sign>},
    {"SIN", plain<UnaryKind::Sin>},
    {"SQRT", square_root},
    {"TANH", exact<UnaryKind::Tanh, hyperbolic_tangent>},
};

}  // namespace

std::span<const Converter> activation_converters() {
  return kConverters;
}

}  // namespace npu::tflite
