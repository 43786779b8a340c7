// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string_view>

#include "base/isa.h"

namespace npu {

// What the firmware makes of the machine that it runs on.
struct DeviceDescription {
  int cores = 1;  // that this process may run on
  Isa isa = Isa::Portable;
  int block = 0;
  int64_t memory_bytes = 0;  // for all programs together
  std::string_view firmware_version;
};

// Measures nothing. Fails as default_isa() does.
DeviceDescription describe_device();

// Multiply-accumulates per second on one core.
struct PeakRates {
  int64_t int8_macs_per_second = 0;
  int64_t float_macs_per_second = 0;
};

// The first call for an instruction set measures it, in about 2 ms.
PeakRates peak_rates(Isa isa);

}  // namespace npu
