// SPDX-License-Identifier: MIT
#pragma once

#include "firmware/host/link.h"
#include "firmware/host/worker_process.h"

namespace npu {

// Serves the control page until the link ends, or SIGINT, SIGTERM or SIGHUP comes. Of all that the
// driver writes, it reads one 32-bit number, and it never maps system memory.
void supervise(Link& link, const WorkerSettings& settings);

}  // namespace npu
