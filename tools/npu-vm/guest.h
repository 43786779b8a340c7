// SPDX-License-Identifier: MIT
#pragma once

#include "tools/npu-vm/options.h"

namespace npu::vm {

// Boots a guest, runs the command in it, and returns the command's exit status. Fails if the guest
// passes its time limit, or if its kernel complains or leaks.
int run_guest(const Options& options);

}  // namespace npu::vm
