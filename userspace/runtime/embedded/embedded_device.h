// SPDX-License-Identifier: MIT
#pragma once

#include <memory>

#include "userspace/runtime/device.h"

namespace npu::runtime {

inline constexpr const char* kEmbeddedName = "embedded";

// The firmware, called directly on the caller's memory.
std::shared_ptr<Device> open_embedded_device();

}  // namespace npu::runtime
