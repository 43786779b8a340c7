// SPDX-License-Identifier: MIT
#include "tools/npu/runner.h"

#include <cctype>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "tools/npu/terminal.h"

namespace npu::command {
namespace {

// These keep a job within its limit of buffers, and a large model's layers within memory.
constexpr size_t kLayersAtOnce = 64;
constexpr uint64_t kLayerBytesAtOnce = 256 << 20;
constexpr size_t kLongestStem = 250;

SessionOptions session_options(const Options& options) {
  return {.threads = options.threads,
          .timeout = Duration(static_cast<int64_t>(options.timeout_seconds * 1e9))};
}

// As urllib.parse.quote(name, safe="") does it, so that a script can name another runtime's
// tensors.
std::string percent_encoded(std::string_view name) {
  std::string encoded;
  for (const unsigned char character : name) {
    const bool plain = std::isalnum(character) != 0 || std::string_view("_.-~").contains(character);
    encoded += plain ? std::string(1, character) : formatted("%{:02X}", character);
  }
  return encoded;
}

}  // namespace

Model load_model(const Options& options, uint32_t flags) {
  Model model = Model::load(options.model, {options.batch, options.dimensions, flags});
  if (options.selected_outputs.empty()) return model;
  return model.with_outputs(options.selected_outputs);
}

Runner::Runner(const Model& model, const Device& device, const Options& options)
    : session_(model, device, session_options(options)) {
  for (const TensorInfo& tensor : model.outputs()) {
    const bool as_real = options.dequantize && !tensor.scales().empty();
    outputs_.push_back(Array::like(tensor, as_real ? kFloat32 : tensor.dtype()));
  }
}

Request Runner::request(const std::vector<Input>& inputs) {
  Request request(session_);
  for (size_t index = 0; index < inputs.size(); ++index) {
    request.bind_input(index, {inputs[index].bytes, inputs[index].format});
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    request.bind_output(index, {outputs_[index].bytes, {.dtype = outputs_[index].dtype}});
  }
  return request;
}

const std::vector<Array>& Runner::run(const std::vector<Input>& inputs) {
  session_.reset_state();
  request(inputs).run();
  return outputs_;
}

std::string device_text(const Device& device) {
  return formatted("{} ({})", device.info().name, device.info().isa);
}

Json device_json(const Device& device) {
  return Json::object({{"device", device.info().name}, {"isa", device.info().isa}});
}

std::string result_text(const Model& model, const npu_operator& operation) {
  std::vector<std::string> results;
  for (const int32_t id : std::span(operation.outputs, operation.output_count)) {
    results.push_back(describe(model.tensor(id)));
  }
  return join(results, " ");
}

std::string short_name(const npu_operator& operation) {
  constexpr size_t kLongest = 48;
  const std::string name = printable(operation.name);
  return name.size() <= kLongest ? name : formatted("{:.{}}...", name, kLongest - 3);
}

Json operator_json(const Model& model, size_t index) {
  const npu_operator& operation = model.operator_at(index);
  return Json::object({{"index", index},
                       {"type", operation.type},
                       {"name", operation.name},
                       {"source_type", operation.source_type},
                       {"result", result_text(model, operation)},
                       {"macs", operation.macs},
                       {"bytes", operation.bytes}});
}

std::vector<Layer> layers_of(const Model& model) {
  std::vector<Layer> layers;
  for (size_t index = 0; index < model.info().operator_count; ++index) {
    const npu_operator& operation = model.operator_at(index);
    for (const int32_t id : std::span(operation.outputs, operation.output_count)) {
      layers.push_back({index, static_cast<uint32_t>(id)});
    }
  }
  // Where several tensors have one name, the last is taken for the result that it stands for.
  std::set<std::string> taken;
  for (size_t left = layers.size(); left > 0; --left) {
    Layer& layer = layers[left - 1];
    std::string stem = percent_encoded(model.tensor(layer.tensor).name());
    if (stem.empty() || stem.size() > kLongestStem || !taken.insert(stem).second) {
      stem = formatted("@{}", layer.tensor);  // no encoded name has this sign
    }
    layer.file_name = stem + ".npy";
  }
  return layers;
}

void compute_layers(const Model& model, const Device& device, const Options& options,
                    const std::vector<Input>& inputs, const std::vector<Layer>& layers,
                    const std::function<void(const Layer&, const Array&)>& receive) {
  for (size_t next = 0; next < layers.size();) {
    std::vector<uint32_t> ids;
    for (uint64_t bytes = 0; next + ids.size() < layers.size() && ids.size() < kLayersAtOnce &&
                             bytes < kLayerBytesAtOnce;) {
      ids.push_back(layers[next + ids.size()].tensor);
      bytes += model.tensor(ids.back())->size;
    }
    Runner runner(model.with_output_tensors(ids), device, options);
    for (const Array& result : runner.run(inputs)) receive(layers[next++], result);
  }
}

}  // namespace npu::command
