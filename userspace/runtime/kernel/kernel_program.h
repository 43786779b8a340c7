// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <span>

#include "userspace/runtime/device.h"
#include "userspace/runtime/kernel/node.h"

namespace npu::runtime {

// Loads a model through the driver, with a queue of its own.
std::unique_ptr<LoadedProgram> load_kernel_program(Node& node, const Model& model,
                                                   const Target& target, Priority priority);

// Device::start(), for jobs of such programs.
void start_kernel_jobs(std::span<Job* const> jobs, bool chained);

}  // namespace npu::runtime
