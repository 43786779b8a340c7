// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <ctime>

namespace npu {

// The device's clock.
inline int64_t device_time_ns() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  return int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

}  // namespace npu
