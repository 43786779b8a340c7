// SPDX-License-Identifier: MIT
#pragma once

#include <vector>

#include "firmware/program/pacer.h"
#include "firmware/program/program.h"

namespace npu {

// Whatever passes these runs inside its memory. They read no constant's elements, and fail with
// InvalidModel, Unsupported or LimitExceeded.

void check_tensor(const Tensor& tensor);

// Checks an operation against its inputs and its outputs' types and quantisation, and returns the
// shapes that its outputs must have.
std::vector<Shape> check_operation(const Program& program, const Operation& operation);

void check_program(const Program& program, Pacer* pacer = nullptr);

}  // namespace npu
