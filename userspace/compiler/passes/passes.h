// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>

#include "firmware/program/program.h"

namespace npu {

// Each takes and leaves a checked program, in time proportional to its size.

// Cancels transposes, fuses operations and names the axes of the ports. The results of integer
// arithmetic, and the ports' order, names and shapes, stay as they were.
void optimize(Program& program);

// What a tensor of the model is called where the program holds it in another order or shape.
std::string rearranged_name(const std::string& name);

// Makes `batch` the first extent of every input, or says which operation prevents that.
void change_batch(Program& program, int64_t batch);

}  // namespace npu
