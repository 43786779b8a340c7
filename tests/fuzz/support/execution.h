// SPDX-License-Identifier: MIT
#pragma once

#include <random>
#include <span>

#include "firmware/program/program.h"
#include "firmware/program/schedule.h"

namespace npu::fuzz {

// Ordinary values, indices, extremes or plain noise, as `random` decides.
void fill_elements(DataType type, std::span<std::byte> elements, std::minstd_rand& random);

// Whether a plan takes little enough time and memory for a fuzzer to run it.
bool is_light(const Schedule& schedule);

// Plans a checked program and, if it is light, runs it: each buffer fenced on its own, and then in
// a Session, which must give the same outputs. The first output's name seeds all that this chooses,
// so the program's file is enough to repeat a finding.
void execute(const Program& program);

}  // namespace npu::fuzz
