// SPDX-License-Identifier: MIT
// Functions of one value. On a quantised tensor, each is a table.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "userspace/compiler/tflite/quantized_functions.h"

namespace npu::tflite {
namespace {

using format::UnaryKind;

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

constexpr Converter kConverters[] = {
    {"ABS", exact<UnaryKind::Abs, absolute_value>},
    {"CEIL", plain<UnaryKind::Ceil>},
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
