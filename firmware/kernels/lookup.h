// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace npu {

struct LookupKernels {
  // output[i] = table[input[i]], from a table of 256. It touches only `count` bytes of each side,
  // and they may be the same bytes.
  void (*bytes)(const uint8_t* table, const uint8_t* input, uint8_t* output, int64_t count);
};

}  // namespace npu
