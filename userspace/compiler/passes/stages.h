// SPDX-License-Identifier: MIT
#pragma once

#include "firmware/program/program.h"

namespace npu::passes {

// What optimize() does, in order. Each takes and leaves a program with nothing unused.

// Names the axes of the ports that have no names, from the operators that work on images.
void infer_axes(Program& program);

// Moves transposes and reshapes down to the operations that need them, where most cancel.
void sink_transposes(Program& program);

// Makes single operations of the runs of float arithmetic that exporters spell them out as.
void recognize_functions(Program& program);

// Makes one Lookup of each chain of elementwise operations from one 8-bit tensor to another.
void tabulate_functions(Program& program);

// Moves pads, clamps and per-channel scales and offsets into the operations next to them.
void fuse_operations(Program& program);

}  // namespace npu::passes
