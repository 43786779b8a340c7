// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include "base/error.h"

namespace npu {

inline int64_t checked_add(int64_t left, int64_t right) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(left, right, &sum), Code::LimitExceeded,
          "the size {} + {} does not fit in 64 bits", left, right);
  return sum;
}

inline int64_t checked_multiply(int64_t left, int64_t right) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(left, right, &product), Code::LimitExceeded,
          "the size {} x {} does not fit in 64 bits", left, right);
  return product;
}

// For value >= 0 and step > 0.
constexpr int64_t divide_up(int64_t value, int64_t step) {
  return value / step + (value % step != 0 ? 1 : 0);
}

inline int64_t round_up(int64_t value, int64_t step) {
  return checked_multiply(divide_up(value, step), step);
}

}  // namespace npu
