// SPDX-License-Identifier: MIT
#include "firmware/program/program.h"

#include "firmware/program/node.h"

namespace npu {

std::string_view operator_name(const Operation& operation) {
  return format::EnumNameOperator(operation.attributes->type);
}

int64_t count_macs(const Program& program, const Operation& operation) {
  const OperatorDefinition& definition = definition_of(operation);
  return definition.macs != nullptr ? definition.macs({program, operation}) : 0;
}

int64_t count_bytes(const Program& program, const Operation& operation) {
  int64_t bytes = 0;
  for (const auto* list : {&operation.inputs, &operation.outputs}) {
    for (const TensorId id : *list) bytes += id == kAbsent ? 0 : program.tensors[id].bytes();
  }
  return bytes;
}

int64_t count_weight_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const Tensor& tensor : program.tensors) bytes += tensor.constant ? tensor.bytes() : 0;
  return bytes;
}

}  // namespace npu
