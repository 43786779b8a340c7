// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <string>
#include <vector>

#include "userspace/compiler/compile.h"
#include "userspace/compiler/onnx/messages.h"

namespace npu::onnx {

// A model's inputs, and the values that the options give its symbolic dimensions. The first axis
// of an input is the batch. A dimension without a name is "batch" there, else "input0_axis1", say.
class Interface {
 public:
  struct Declaration {
    Port port;
    int64_t element_type;
    Shape shape;  // -1 where a dimension has no value
    bool has_shape;
  };

  Interface(const ModelMessage& model, const CompileOptions& options);

  // Without the initializers that older models list among them.
  const std::vector<Declaration>& inputs() const { return inputs_; }
  Declaration declare(const ValueMessage& value) const;
  // Fails, naming every input axis that has no value.
  void require_fixed_inputs() const;

 private:
  std::vector<Declaration> inputs_;
  std::map<std::string, int64_t, std::less<>> values_;
};

}  // namespace npu::onnx
