// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <npu/session.hpp>

#include "tools/npu/array.h"
#include "tools/npu/inputs.h"
#include "tools/npu/json.h"
#include "tools/npu/options.h"

namespace npu::command {

Model load_model(const Options& options, uint32_t flags = 0);

// A model on a device, with memory for its outputs.
class Runner {
 public:
  Runner(const Model& model, const Device& device, const Options& options);

  uint32_t threads() const { return session_.threads(); }
  // It borrows the inputs, and writes this object's outputs.
  Request request(const std::vector<Input>& inputs);
  // From the initial recurrent state.
  const std::vector<Array>& run(const std::vector<Input>& inputs);

 private:
  ModelSession session_;
  std::vector<Array> outputs_;
};

// "embedded (avx2)", and the same as the fields "device" and "isa".
std::string device_text(const Device& device);
Json device_json(const Device& device);

// The types and shapes of an operator's outputs.
std::string result_text(const Model& model, const npu_operator& operation);
// Fused nodes can have names that fill several lines; JSON has the whole name.
std::string short_name(const npu_operator& operation);
Json operator_json(const Model& model, size_t index);

// One result of one operator.
struct Layer {
  size_t operator_index;
  uint32_t tensor;
  // The tensor's name made safe for a file, with ".npy".
  std::string file_name;
};

// In the order in which they are computed.
std::vector<Layer> layers_of(const Model& model);
void compute_layers(const Model& model, const Device& device, const Options& options,
                    const std::vector<Input>& inputs, const std::vector<Layer>& layers,
                    const std::function<void(const Layer&, const Array&)>& receive);

}  // namespace npu::command
