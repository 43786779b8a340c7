// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace npu {

struct RecurrentKernels {
  // A packed matrix is [panels][depth][kPanelVectors * lanes], each panel holding that many rows.
  static constexpr int kPanelVectors = 4;

  // sums += matrix * vector, over whole panels.
  void (*multiply)(const float* matrix, int64_t panels, int64_t depth, const float* vector,
                   float* sums);
};

}  // namespace npu
