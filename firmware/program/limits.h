// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace npu::limits {

inline constexpr int64_t kFileBytes = int64_t{4} << 30;
inline constexpr int64_t kTensorBytes = (int64_t{2} << 30) - 1;
// Packed weights, scratch and state of one prepared program, together.
inline constexpr int64_t kMemoryBytes = int64_t{16} << 30;
inline constexpr int64_t kTensors = 1 << 20;
inline constexpr int64_t kOperations = 1 << 18;
// Of all convolutions and fully connected layers, whose plans grow with them.
inline constexpr int64_t kOutputChannels = 1 << 24;
// Inputs and outputs together; with a profile they fill a job's 256 buffer ranges.
inline constexpr int64_t kPorts = 255;
inline constexpr int64_t kNameBytes = 1 << 14;

}  // namespace npu::limits
