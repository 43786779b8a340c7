// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// Small .npu files, from the graph builder.
namespace npu::test {

using ModelFile = std::vector<std::byte>;

inline constexpr float kScale = 0.5F;
inline constexpr int32_t kZeroPoint = -128;

// What the "scramble" models do to each element. It is a bijection with no short cycles.
constexpr int8_t scramble(int8_t value) {
  return static_cast<int8_t>(5 * value + 3);
}

// int8 "input" to int8 "output", both with kScale and kZeroPoint.
ModelFile scramble_file(const std::vector<int64_t>& shape, const std::string& axes = "");

// One input, "image" [N,4]. The outputs "z_boxes", "a_scores" and "m_boxes" are it scrambled 4, 1
// and 2 times; "hidden" is 3 times. Their signature names are "boxes", "scores" and "masks".
ModelFile three_output_file();

// float32 [1,inputs] to [1,outputs]: output o is the sum of (o + 1) * input, then made absolute.
ModelFile dense_file(int64_t inputs, int64_t outputs);

// int8 [2,3], with the scales 0.5, 0.25 and 3 along axis 1, dequantised to float32.
ModelFile per_axis_file();

// The same from int8 [count], with a scale for each element.
ModelFile many_scales_file(int64_t count);

// float32 [4] and int32 [1]: the element at that position.
ModelFile gather_file();

// float32 [1,1,4] to [1,1,1] through an LSTM that keeps its state.
ModelFile stateful_file();

// Takes seconds on any CPU. Its input and output are one int8 each.
ModelFile slow_file();

}  // namespace npu::test
