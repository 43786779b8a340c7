// SPDX-License-Identifier: MIT
#include "firmware/ops/fixed_point.h"

#include <algorithm>
#include <cmath>

#include "firmware/program/node.h"

namespace npu {

StoredRange range_of(DataType type) {
  const bool is_signed = type.code == TypeCode::Int;
  if (type.bits >= 32) return {is_signed ? INT32_MIN : 0, INT32_MAX};
  const int32_t values = 1 << type.bits;
  return is_signed ? StoredRange{-values / 2, values / 2 - 1} : StoredRange{0, values - 1};
}

StoredRange clamped_range(const Operation& operation, const Tensor& output) {
  const StoredRange whole = range_of(output.type);
  const auto store = [&](float real) {
    const float steps = real / (output.quantized() ? output.quantization.scale() : 1.0F);
    const double rounded =
        operation.rounding == format::Rounding::Even ? std::nearbyint(steps) : std::round(steps);
    return static_cast<int32_t>(std::clamp<double>(rounded + output.quantization.zero_point(),
                                                   whole.minimum, whole.maximum));
  };
  return {store(operation.clamp.minimum), store(operation.clamp.maximum)};
}

}  // namespace npu
