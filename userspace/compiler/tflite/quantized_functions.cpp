// SPDX-License-Identifier: MIT
#include "userspace/compiler/tflite/quantized_functions.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "firmware/kernels/fixed_point_functions.h"
#include "firmware/kernels/interpolated_table.h"

namespace npu::tflite {
namespace {

// To the nearest integer, ties away from zero, and far enough outside any 16-bit range.
int64_t nearest(float value) {
  return static_cast<int64_t>(std::fmin(std::fmax(std::round(value), -0x1p30F), 0x1p30F));
}

int32_t saturate16(int64_t value) {
  return static_cast<int32_t>(std::clamp<int64_t>(value, INT16_MIN, INT16_MAX));
}

// A Q15 multiplier and its power of two.
struct NarrowMultiplier {
  explicit NarrowMultiplier(float real) {
    const Multiplier wide = quantize_multiplier(real);
    value = saturate16((int64_t{wide.value} + (1 << 15)) >> 16);
    shift = wide.shift;
  }
  int32_t times(int32_t other) const { return (other * value + (1 << 14)) >> 15; }

  int32_t value;
  int shift;
};

// 65536 / (1 + exp(-x)) at x = 0, 1/24, 2/24 and so on, for the int16 logistic and tanh.
class LogisticCurve {
 public:
  static constexpr int kLastKnot = 255;

  LogisticCurve() {
    const auto exact = [](double knot) { return 65536 / (1 + std::exp(-knot / 24)); };
    for (int knot = 0; knot < kLastKnot; ++knot) {
      // Each knot takes on half of the error in the middle of its piece.
      const double error = exact(knot + 0.5) - (exact(knot) + exact(knot + 1)) / 2;
      knots_[knot] = static_cast<int32_t>(std::round(exact(knot) + error / 2));
    }
    knots_[kLastKnot] = 65535;
  }

  // `position` and the result both have `fraction` more bits.
  int64_t at(int64_t position, int fraction, int64_t past_the_end) const {
    const int64_t knot = position >> fraction;
    if (knot >= kLastKnot) return past_the_end;
    const int64_t rest = position - (knot << fraction);
    return (int64_t{knots_[knot]} << fraction) + rest * (knots_[knot + 1] - knots_[knot]);
  }

 private:
  std::array<int32_t, kLastKnot + 1> knots_{};
};

// From a stored int16 to 3 * 4096 times its real value. A scale of 2^-12, or up to `spare_bits`
// powers of two more, is taken exactly.
StoredFunction curve_position(const Scaling& scaling, int spare_bits) {
  require(std::abs(std::log2(scaling.output_scale) + 15) < 1e-3F, Code::Unsupported,
          "an int16 output must have the scale 1/32768, but has {}", scaling.output_scale);
  const float power = std::log2(scaling.input_scale) + 12;
  const int64_t whole = nearest(power);
  if (std::abs(power - std::round(power)) < 1e-3F && whole >= 0 && whole <= spare_bits) {
    return [whole](int32_t stored) { return stored * (int64_t{3} << whole); };
  }
  double real = std::min(scaling.input_scale * 4096.0 * 3, 0x1p30);
  int shift = 0;
  for (; real <= 32767.0 / 2 && shift <= 30; ++shift) real *= 2;
  return [multiplier = static_cast<int64_t>(real), shift](int32_t stored) {
    return (stored * multiplier + (int64_t{1} << shift >> 1)) >> shift;
  };
}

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

}  // namespace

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

StoredFunction sampled(const Scaling& scaling, const std::function<float(float)>& function) {
  if (scaling.type == kInt16) {
    return InterpolatedTable(scaling.input_scale, scaling.input_zero, scaling.output_scale,
                             function);
  }
  return [=, inverse = 1 / scaling.output_scale](int32_t stored) {
    const float real = scaling.input_scale * static_cast<float>(stored - scaling.input_zero);
    return nearest(function(real) * inverse) + scaling.output_zero;
  };
}

StoredFunction rectifier(const Scaling& scaling, Clamp bounds) {
  const Multiplier ratio = quantize_multiplier(scaling.input_scale / scaling.output_scale);
  const int64_t lowest = nearest(bounds.minimum / scaling.output_scale);
  const int64_t highest = nearest(bounds.maximum / scaling.output_scale);
  return [=](int32_t stored) {
    return scaling.output_zero +
           std::clamp<int64_t>(rescale(stored - scaling.input_zero, ratio), lowest, highest);
  };
}

StoredFunction leaky_rectifier(const Scaling& scaling, float slope) {
  const Multiplier above = quantize_multiplier(scaling.input_scale / scaling.output_scale);
  Multiplier below =
      quantize_multiplier(scaling.input_scale * std::abs(slope) / scaling.output_scale);
  if (slope < 0) below.value = -below.value;
  return [=](int32_t stored) {
    const int32_t value = stored - scaling.input_zero;
    return int64_t{scaling.output_zero} + rescale(value, value >= 0 ? above : below);
  };
}

StoredFunction absolute_value(const Scaling& scaling) {
  const Multiplier ratio = quantize_multiplier(scaling.input_scale / scaling.output_scale);
  return [=](int32_t stored) {
    return int64_t{scaling.output_zero} + rescale(std::abs(stored - scaling.input_zero), ratio);
  };
}

StoredFunction hard_swish(const Scaling& scaling) {
  if (scaling.type == kInt16) {
    return sampled(scaling, [](float x) { return x * std::clamp(x + 3, 0.F, 6.F) / 6; });
  }
  // The reference works in 16 bits, on the input times 128.
  const float fine_scale = scaling.input_scale / 128;
  const NarrowMultiplier to_output(fine_scale / scaling.output_scale);
  const NarrowMultiplier to_ramp(fine_scale / (3.F / 32768));
  require(to_output.shift <= 0, Code::Unsupported,
          "the input's scale must be below 128 times the output's, but they are {} and {}",
          scaling.input_scale, scaling.output_scale);
  return [=](int32_t stored) {
    const int32_t fine = (stored - scaling.input_zero) * 128;
    // x / 3 in Q15, which saturates at -1 and 1.
    const int32_t third =
        to_ramp.shift > 0
            ? saturate16(2 * to_ramp.times(saturate16(int64_t{fine} << (to_ramp.shift - 1))))
            : rounding_shift(to_ramp.times(fine), -to_ramp.shift);
    const int32_t ramp = (third + (1 << 15)) >> 1;
    const int32_t product = ramp * to_output.times(fine) / (1 << 15);
    return scaling.output_zero + rounding_shift(product, -to_output.shift);
  };
}

StoredFunction logistic(const Scaling& scaling) {
  if (scaling.type != kInt16)
    return sampled(scaling, [](float x) { return 1 / (1 + std::exp(-x)); });
  return [position_of = curve_position(scaling, 0), curve = LogisticCurve()](int32_t stored) {
    const int64_t position = position_of(stored);
    const int64_t upper = curve.at(std::abs(position), 9, 0x7fff << 10);
    return ((position >= 0 ? upper : (1 << 25) - upper - 1) + (1 << 9)) >> 10;
  };
}

StoredFunction hyperbolic_tangent(const Scaling& scaling) {
  if (scaling.type != kInt16) return sampled(scaling, [](float x) { return std::tanh(x); });
  // tanh(x) = 2 logistic(2x) - 1
  return [position_of = curve_position(scaling, 1), curve = LogisticCurve()](int32_t stored) {
    const int64_t position = position_of(stored);
    const int64_t upper = curve.at(std::abs(position), 8, 0xffff << 8) - (1 << 23);
    return ((position >= 0 ? upper : -upper - 1) + (1 << 7)) >> 8;
  };
}

StoredFunction natural_logarithm(const Scaling& scaling) {
  const float lowest = static_cast<float>(range_of(scaling.type).lowest - scaling.output_zero) *
                       scaling.output_scale;
  return sampled(scaling, [lowest](float x) { return x > 0 ? std::log(x) : lowest; });
}

// A negative input, which stops the reference with an error, gives what zero gives.
StoredFunction reciprocal_square_root(const Scaling& scaling) {
  if (scaling.type == kInt16) {
    const float highest = INT16_MAX * scaling.output_scale;
    return sampled(scaling, [highest](float x) { return x > 0 ? 1 / std::sqrt(x) : highest; });
  }
  constexpr int kFraction = 20;
  Multiplier to_output =
      quantize_multiplier(1.0 / (std::sqrt(scaling.input_scale) * scaling.output_scale));
  to_output.shift -= kFraction;
  return [=](int32_t stored) -> int64_t {
    if (stored <= scaling.input_zero) return INT32_MAX;
    Multiplier root = inverse_square_root(stored - scaling.input_zero);
    root.shift += kFraction;
    return int64_t{scaling.output_zero} + rescale(rescale(1, root), to_output);
  };
}

StoredFunction concatenation_rescale(const Scaling& scaling) {
  const float ratio = scaling.input_scale * (1 / scaling.output_scale);
  const float offset = static_cast<float>(-scaling.input_zero) * ratio;
  return [=](int32_t stored) {
    return scaling.output_zero + nearest(static_cast<float>(stored) * ratio + offset);
  };
}

}  // namespace npu::tflite
