// SPDX-License-Identifier: MIT
#include "tensor/quantization.h"

#include <algorithm>
#include <cmath>

namespace npu {

std::optional<int> Quantization::fix_point() const {
  if (empty()) return std::nullopt;
  for (size_t index = 0; index < scales.size(); ++index) {
    if (scales[index] != scales[0] || zero_points[index] != 0) return std::nullopt;
  }
  int exponent = 0;
  if (std::frexp(scales[0], &exponent) != 0.5F) return std::nullopt;
  return 1 - exponent;
}

bool suits(const Quantization& quantization, const Shape& shape) {
  if (quantization.axis >= shape.rank()) return false;
  const auto count = static_cast<size_t>(quantization.axis < 0 ? 1 : shape[quantization.axis]);
  return quantization.scales.size() == count && quantization.zero_points.size() == count;
}

int64_t quantize(float real, float scale, int32_t zero_point, DataType type) {
  const float steps = real / scale;
  const double stored = (std::isnan(steps) ? 0.0 : std::nearbyint(steps)) + zero_point;
  const auto [lowest, highest] = range_of(type);
  return static_cast<int64_t>(std::clamp<double>(stored, lowest, highest));
}

float dequantize(int64_t stored, float scale, int32_t zero_point) {
  return static_cast<float>(stored - zero_point) * scale;
}

}  // namespace npu
