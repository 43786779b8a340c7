// SPDX-License-Identifier: MIT
#pragma once

#include <memory>

#include "firmware/host/link.h"

namespace npu {

// Opens npu.ko's control node, which is the only step that needs privileges. The link prints the
// path of the accel node once the driver has probed the device.
std::unique_ptr<Link> open_local_link();

}  // namespace npu
