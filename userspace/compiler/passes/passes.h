// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "firmware/program/program.h"

namespace npu {

// Each takes and leaves a checked program, in time proportional to its size.

// Cancels transposes, fuses operations and names the axes of the ports. The results of integer
// arithmetic, and the ports' order, names and shapes, stay as they were.
void optimize(Program& program);

// Makes `batch` the first extent of every input, or says which operation prevents that.
void change_batch(Program& program, int64_t batch);

// Appends the tensors of these names to the outputs; with no names, every named tensor that an
// operation computes. Call it before optimize(), which fuses tensors away.
void expose_tensors(Program& program, const std::vector<std::string>& names);

}  // namespace npu
