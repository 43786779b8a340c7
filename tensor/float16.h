// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace npu {

// The 16-bit floats, as their bits. Narrowing rounds to nearest, ties to even, and keeps NaN a NaN.
float from_float16(uint16_t bits);
uint16_t to_float16(float value);
float from_bfloat16(uint16_t bits);
uint16_t to_bfloat16(float value);

}  // namespace npu
