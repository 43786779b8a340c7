// SPDX-License-Identifier: MIT
// Functions of quantised values are imported as float arithmetic, which a pass turns into tables.
#include <algorithm>

#include "userspace/compiler/onnx/call.h"
#include "userspace/compiler/onnx/quantization.h"

namespace npu::onnx {
namespace {

using enum format::BinaryKind;

template <UnaryKind kind>
void import_unary(Call& call) {
  call.give(call.unary(kind, call.plain()));
}

template <BinaryKind kind>
void import_binary(Call& call) {
  call.give(call.binary(kind, call.plain(0), call.plain(1)));
}

template <BinaryKind kind>
void import_arithmetic(Call& call) {
  const auto type_of = [&](size_t index) { return call.builder.tensor(call.stored(index)).type; };
  if (call.is_quantized(0) && call.is_quantized(1) && type_of(0) == type_of(1)) {
    if (auto target = call.target(); target && target->type == type_of(0)) {
      return call.give(call.builder.add(format::BinaryT{.kind = kind},
                                        {call.stored(0), call.stored(1)}, *target, kEven));
    }
  }
  import_binary<kind>(call);
}

TensorId combine_all(Call& call, BinaryKind kind) {
  TensorId result = call.plain();
  for (size_t index = 1; index < call.inputs.size(); ++index) {
    result = call.binary(kind, result, call.plain(index));
  }
  return result;
}

void import_sum(Call& call) {
  if (call.inputs.size() == 2) return import_arithmetic<Add>(call);
  call.give(combine_all(call, Add));
}

void import_mean(Call& call) {
  call.give(call.binary(Divide, combine_all(call, Add), call.constant(call.inputs.size())));
}

void import_modulo(Call& call) {
  call.flag("fmod") ? import_binary<Remainder>(call) : import_binary<FloorModulo>(call);
}

// The exponent may have another type than the base.
void import_power(Call& call) {
  const TensorId base = call.plain();
  const DataType type = call.builder.tensor(base).type;
  if (call.scalar(1) == 2.0F && call.shape(1).rank() <= call.shape().rank()) {
    return call.give(call.binary(Multiply, base, base));
  }
  const TensorId exponent = call.plain(1);
  const TensorId power = call.binary(Power, base, call.cast(exponent, type));
  if (type == kFloat32 || !call.input(1).is_float()) return call.give(power);
  // float32 cannot hold every integer, so whole exponents stay with the integers.
  const TensorId whole = call.binary(Equal, exponent, call.unary(UnaryKind::Floor, exponent));
  const TensorId real = call.binary(Power, call.cast(base, kFloat32), exponent);
  call.give(call.select(whole, power, call.cast(real, type)));
}

void give_clamped(Call& call, Clamp bounds) {
  const TensorId result = call.clamp(call.plain(), bounds);
  const std::optional<Encoding> target = call.is_quantized(0) ? call.target() : std::nullopt;
  call.give(target ? quantize_to(call, {result, kFloat32}, *target) : result);
}

void import_relu(Call& call) {
  if (call.input(0).is_float()) return give_clamped(call, {.minimum = 0});
  const TensorId input = call.plain();
  call.give(call.binary(Maximum, input, call.constant_like(input, 0)));
}

void import_clip(Call& call) {
  // An absent bound is the type's largest finite value, so no infinity passes.
  const float largest = call.input(0).type == kFloat16 ? 65504 : std::numeric_limits<float>::max();
  const Clamp bounds{-largest, largest};
  const auto minimum = call.has_input(1) ? call.scalar(1) : call.number("min", bounds.minimum);
  const auto maximum = call.has_input(2) ? call.scalar(2) : call.number("max", bounds.maximum);
  if (call.input(0).is_float() && minimum && maximum && *minimum <= *maximum) {
    return give_clamped(call, {*minimum, *maximum});
  }
  TensorId result = call.plain();
  const auto bound = [&](BinaryKind kind, size_t index, std::optional<float> value) {
    if (call.has_input(index)) {
      result = call.binary(kind, result, call.builder.reshape(call.plain(index), {}));
    } else if (call.input(0).is_float()) {
      result = call.binary(kind, result, call.constant(*value));
    }
  };
  bound(Maximum, 1, minimum);
  bound(Minimum, 2, maximum);
  call.give(result);
}

void import_leaky_relu(Call& call) {
  call.give(call.unary(UnaryKind::LeakyRelu, call.reals(), call.number("alpha", 0.01F)));
}

void import_thresholded_relu(Call& call) {
  const TensorId passes =
      call.binary(Greater, call.reals(), call.constant(call.number("alpha", 1)));
  call.give(call.select(passes, call.reals(), call.constant(0)));
}

void import_elu(Call& call) {
  call.give(call.unary(UnaryKind::Elu, call.reals(), call.number("alpha", 1)));
}

void import_selu(Call& call) {
  const TensorId elu = call.unary(UnaryKind::Elu, call.reals(), call.number("alpha", 1.67326319F));
  call.give(call.binary(Multiply, elu, call.constant(call.number("gamma", 1.05070102F))));
}

void import_hard_sigmoid(Call& call) {
  call.give(call.unary(UnaryKind::HardSigmoid, call.reals(), call.number("alpha", 0.2F),
                       call.number("beta", 0.5F)));
}

void import_hard_swish(Call& call) {
  call.give(call.unary(UnaryKind::HardSwish, call.reals(), 1.0F / 6, 0.5F));
}

void import_swish(Call& call) {
  const float alpha = call.number("alpha", 1);
  const TensorId input = call.reals();
  const TensorId scaled = alpha == 1 ? input : call.binary(Multiply, input, call.constant(alpha));
  call.give(call.binary(Multiply, input, call.unary(UnaryKind::Logistic, scaled)));
}

void import_mish(Call& call) {
  const TensorId gate = call.unary(UnaryKind::Tanh, call.unary(UnaryKind::Softplus, call.reals()));
  call.give(call.binary(Multiply, call.reals(), gate));
}

void import_softsign(Call& call) {
  const TensorId size = call.unary(UnaryKind::Abs, call.reals());
  call.give(call.binary(Divide, call.reals(), call.binary(Add, size, call.constant(1))));
}

void import_gelu(Call& call) {
  const bool exact = call.choice("approximate", {"none", "tanh"}) == 0;
  call.give(call.unary(exact ? UnaryKind::Gelu : UnaryKind::GeluTanh, call.reals()));
}

void import_is_nan(Call& call) {
  call.give(call.binary(NotEqual, call.reals(), call.reals()));
}

void import_where(Call& call) {
  call.give(call.select(call.plain(0), call.plain(1), call.plain(2)));
}

void cast_to(Call& call, DataType type) {
  const Value input = call.input(0);
  if (input.type == type || (input.is_float() && type == kFloat32)) {
    call.outputs[0] = {input.tensor, type};
    return;
  }
  TensorId result = call.plain();
  if (type == kFloat16) result = call.cast(result, kFloat32);
  call.outputs[0] = call.graph.value_of(call.cast(result, type));
}

void import_dropout(Call& call) {
  require(!call.has_input(2) || (call.is_constant(2) && call.single_integer(2) == 0),
          Code::Unsupported,
          "training mode must be constantly off; export the model for inference");
  call.outputs[0] = call.input(0);
  if (!call.wants(1)) return;
  TensorId kept = add_integers(call.builder, {}, {kBool}, {1});
  if (call.graph.opset < 10) kept = call.constant(1);
  call.give(broadcast(call.builder, kept, call.shape()), 1);
}

constexpr OperatorImporter kOperators[] = {
    {"Abs", import_unary<UnaryKind::Abs>},
    {"Add", import_arithmetic<Add>},
    {"And", import_binary<And>},
    {"Cast", [](Call& call) { cast_to(call, supported_type(call.integer("to"))); }},
    {"CastLike", [](Call& call) { cast_to(call, call.input(1).type); }},
    {"Ceil", import_unary<UnaryKind::Ceil>},
    {"Clip", import_clip},
    {"Cos", import_unary<UnaryKind::Cos>},
    {"Div", import_binary<Divide>},
    {"Dropout", import_dropout},
    {"Elu", import_elu},
    {"Equal", import_binary<Equal>},
    {"Erf", import_unary<UnaryKind::Erf>},
    {"Exp", import_unary<UnaryKind::Exp>},
    {"Floor", import_unary<UnaryKind::Floor>},
    {"Gelu", import_gelu},
    {"Greater", import_binary<Greater>},
    {"GreaterOrEqual", import_binary<GreaterEqual>},
    {"HardSigmoid", import_hard_sigmoid},
    {"HardSwish", import_hard_swish},
    {"Identity", [](Call& call) { call.outputs[0] = call.input(0); }},
    {"IsNaN", import_is_nan},
    {"LeakyRelu", import_leaky_relu},
    {"Less", import_binary<Less>},
    {"LessOrEqual", import_binary<LessEqual>},
    {"Log", import_unary<UnaryKind::Log>},
    {"Max", [](Call& call) { call.give(combine_all(call, Maximum)); }},
    {"Mean", import_mean},
    {"Min", [](Call& call) { call.give(combine_all(call, Minimum)); }},
    {"Mish", import_mish},
    {"Mod", import_modulo},
    {"Mul", import_arithmetic<Multiply>},
    {"Neg", import_unary<UnaryKind::Negate>},
    {"Not", import_unary<UnaryKind::Not>},
    {"Or", import_binary<Or>},
    {"PRelu", import_binary<Prelu>},
    {"Pow", import_power},
    {"Reciprocal", import_unary<UnaryKind::Reciprocal>},
    {"Relu", import_relu},
    {"Round", import_unary<UnaryKind::RoundEven>},
    {"Selu", import_selu},
    {"Sigmoid", import_unary<UnaryKind::Logistic>},
    {"Sign", import_unary<UnaryKind::Sign>},
    {"Sin", import_unary<UnaryKind::Sin>},
    {"Softplus", import_unary<UnaryKind::Softplus>},
    {"Softsign", import_softsign},
    {"Sqrt", import_unary<UnaryKind::Sqrt>},
    {"Sub", import_arithmetic<Subtract>},
    {"Sum", import_sum},
    {"Swish", import_swish},
    {"Tanh", import_unary<UnaryKind::Tanh>},
    {"ThresholdedRelu", import_thresholded_relu},
    {"Where", import_where},
    {"Xor", import_binary<Xor>},
};

}  // namespace

std::span<const OperatorImporter> elementwise_operators() {
  return kOperators;
}

}  // namespace npu::onnx
