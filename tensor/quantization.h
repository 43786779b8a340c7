// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tensor/data_type.h"
#include "tensor/shape.h"

namespace npu {

// real = scale * (stored - zero_point). Plain tensors have no scales.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;  // as many as scales
  int axis = -1;                     // -1 for one scale per tensor

  static Quantization per_tensor(float scale, int32_t zero_point) {
    return {{scale}, {zero_point}};
  }

  bool empty() const { return scales.empty(); }
  // At position `index` along the axis.
  float scale(int64_t index = 0) const { return scales[axis < 0 ? 0 : index]; }
  int32_t zero_point(int64_t index = 0) const {
    return empty() ? 0 : zero_points[axis < 0 ? 0 : index];
  }
  // The position p where real = stored / 2^p for the whole tensor, if there is one.
  std::optional<int> fix_point() const;
  bool operator==(const Quantization&) const = default;
};

// Whether there is a scale and a zero point for the tensor, or for each position along its axis.
bool suits(const Quantization& quantization, const Shape& shape);

// real / scale to the nearest integer, ties to even, plus the zero point, saturated to `type`.
// NaN gives the zero point.
int64_t quantize(float real, float scale, int32_t zero_point, DataType type);
float dequantize(int64_t stored, float scale, int32_t zero_point);

}  // namespace npu
