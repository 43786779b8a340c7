// SPDX-License-Identifier: MIT
#include "userspace/compiler/passes/passes.h"

#include <unordered_map>

#include "base/error.h"
#include "firmware/program/checker.h"
#include "userspace/compiler/passes/stages.h"

namespace npu {

void optimize(Program& program) {
  passes::infer_axes(program);
  passes::sink_transposes(program);
  passes::keep_channels_quantized(program);
  passes::recognize_functions(program);
  passes::tabulate_functions(program);
  passes::fuse_operations(program);
  check_program(program);
}

void expose_tensors(Program& program, const std::vector<std::string>& names) {
  std::vector<bool> exposed(program.tensors.size());
  for (const Port& port : program.outputs) exposed[port.tensor] = true;
  const auto expose = [&](TensorId tensor) {
    if (!exposed[tensor]) program.outputs.push_back({tensor, program.tensors[tensor].name});
    exposed[tensor] = true;
  };

  std::unordered_map<std::string_view, TensorId> computed;
  for (const Operation& operation : program.operations) {
    for (const TensorId output : operation.outputs) {
      const std::string& name = program.tensors[output].name;
      if (!name.empty() && computed.emplace(name, output).second && names.empty()) expose(output);
    }
  }
  for (const std::string& name : names) {
    const auto found = computed.find(name);
    require(found != computed.end(), Code::NotFound, "the model computes no tensor named '{}'",
            name);
    expose(found->second);
  }
  check_program(program);
}

}  // namespace npu
