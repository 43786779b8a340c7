// SPDX-License-Identifier: MIT
#include "firmware/kernels/recurrent.h"

#include "firmware/kernels/rows.h"

namespace npu {
namespace {

constexpr int kVectors = RecurrentKernels::kPanelVectors;

void multiply(const float* matrix, int64_t panels, int64_t depth, const float* vector,
              float* sums) {
  for (int64_t panel = 0; panel < panels; ++panel, sums += kVectors * kLanes) {
    Floats totals[kVectors];
#pragma GCC unroll 4
    for (int part = 0; part < kVectors; ++part) totals[part] = load_lanes(sums + part * kLanes);
    for (int64_t index = 0; index < depth; ++index, matrix += kVectors * kLanes) {
      const Floats value = floats(vector[index]);
#pragma GCC unroll 4
      for (int part = 0; part < kVectors; ++part) {
        totals[part] = hn::MulAdd(load_lanes(matrix + part * kLanes), value, totals[part]);
      }
    }
#pragma GCC unroll 4
    for (int part = 0; part < kVectors; ++part) store_lanes(totals[part], sums + part * kLanes);
  }
}

}  // namespace

template <>
const RecurrentKernels Compiled<RecurrentKernels, kIsa>::kernels = {multiply};

}  // namespace npu
