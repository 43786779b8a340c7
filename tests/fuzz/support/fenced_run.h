// SPDX-License-Identifier: MIT
#pragma once

#include <random>
#include <span>
#include <vector>

#include "firmware/program/schedule.h"

namespace npu::fuzz {

// Runs a plan's steps as a Session would, and holds them to the rules in firmware/program/plan.h.
// A Session keeps all buffers in one mapping, where no tool can see one overrun the next. Here each
// is an allocation of its own, which starts as garbage and is poisoned while it is not in use.
// `ports` is the memory of each input, and then of each output.
void run_fenced(const Program& program, const Schedule& schedule,
                std::span<const std::span<std::byte>> ports, std::minstd_rand& random);

}  // namespace npu::fuzz
