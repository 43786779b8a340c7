// SPDX-License-Identifier: MIT
#include "userspace/compiler/passes/passes.h"

#include "firmware/program/checker.h"
#include "firmware/program/limits.h"
#include "userspace/compiler/passes/stages.h"

namespace npu {

void optimize(Program& program) {
  passes::infer_axes(program);
  passes::sink_transposes(program);
  passes::recognize_functions(program);
  passes::tabulate_functions(program);
  passes::fuse_operations(program);
  check_program(program);
}

std::string rearranged_name(const std::string& name) {
  return name.empty() ? name : name.substr(0, limits::kNameBytes / 2) + ".rearranged";
}

}  // namespace npu
