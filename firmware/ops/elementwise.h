// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <functional>

#include "firmware/ops/coding.h"

namespace npu {

// Computes `count` consecutive results from as many consecutive elements of each input.
struct RowFunction {
  double element_nanoseconds = 0;
  std::function<void(const std::byte* const* inputs, std::byte* output, int64_t count)> run;
};

struct RowCodings {
  Isa isa = Isa::Portable;
  std::array<Coding, 3> inputs;
  Coding output;
};

// Lowers an operation whose inputs, up to three, broadcast to its output. It runs on Blocked
// tensors if its largest input is one and its types allow, so `make`'s function may meet any bits
// in a float32 or quantised input. Functions of quantised bytes run as tables where that is faster.
void lower_elementwise(const Node& node, Plan& plan,
                       RowFunction (*make)(const Node&, const RowCodings&));

}  // namespace npu
