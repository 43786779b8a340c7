// SPDX-License-Identifier: MIT
#include "firmware/ops/fixed_point.h"

#include <algorithm>
#include <cmath>

#include "firmware/program/node.h"

namespace npu {

StoredRange clamped_range(const Operation& operation, const Tensor& output) {
  const auto [lowest, highest] = range_of(output.type.bits < 32 ? output.type : kInt32);
  const auto store = [&](float real) {
    const float steps = real / (output.quantized() ? output.quantization.scale() : 1.0F);
    const double rounded =
        operation.rounding == format::Rounding::Even ? std::nearbyint(steps) : std::round(steps);
    return static_cast<int32_t>(std::clamp<double>(rounded + output.quantization.zero_point(),
                                                   static_cast<double>(lowest),
                                                   static_cast<double>(highest)));
  };
  return {store(operation.clamp.minimum), store(operation.clamp.maximum)};
}

}  // namespace npu
