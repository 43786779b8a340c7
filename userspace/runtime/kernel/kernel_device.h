// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "userspace/runtime/device.h"

namespace npu::runtime {

// The nodes that npu.ko drives, in order, whether or not they can be opened.
std::vector<std::string> list_kernel_devices();
std::shared_ptr<Device> open_kernel_device(const std::string& path);

}  // namespace npu::runtime
