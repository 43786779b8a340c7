// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <vector>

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
  bool operator==(const Quantization&) const = default;
};

}  // namespace npu
