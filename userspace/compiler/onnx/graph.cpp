// SPDX-License-Identifier: MIT
#include "userspace/compiler/onnx/graph.h"

#include <algorithm>

#include "base/text.h"
#include "userspace/compiler/compositions.h"

namespace npu::onnx {

Graph::Graph(const ModelMessage& model, const Bytes& file, const CompileOptions& options)
    : opset(model.opset), initializers_(file, options) {
  builder.set_file_bytes(initializers_.file_bytes());
  for (const InitializerMessage& each : model.initializers) entry(each.name).initializer = &each;
  for (const ValueMessage& each : model.values) entry(each.name).declaration = &each;
  for (const ValueMessage& each : model.outputs) {
    entry(each.name).declaration = &each;
    entry(each.name).is_output = true;
  }
  for (const NodeMessage& node : model.nodes) {
    for (const std::string_view name : node.outputs) {
      if (name.empty()) continue;
      if (entry(name).producer) {
        fail(Code::InvalidModel, "two nodes compute '{}'", printable(name));
      }
      entry(name).producer = &node;
    }
  }
  order_nodes(model);
  for (const NodeMessage* node : nodes_) {
    for (const std::string_view name : node->inputs) {
      if (!name.empty()) entry(name).readers.push_back(node);
    }
  }
}

Graph::Scope::Scope(Graph& graph, const ModelMessage& branch) : graph_(graph) {
  const auto define = [&](std::string_view name) -> Entry& {
    hidden_.try_emplace(name, std::exchange(graph.entry(name), {}));
    return graph.entry(name);
  };
  for (const InitializerMessage& each : branch.initializers) define(each.name).initializer = &each;
  for (const NodeMessage& node : branch.nodes) {
    for (const std::string_view name : node.inputs) {
      if (hidden_.contains(name)) graph.entry(name).readers.push_back(&node);
    }
    for (const std::string_view name : node.outputs) define(name).producer = &node;
  }
  for (const ValueMessage& each : branch.outputs) {
    if (hidden_.contains(each.name)) graph.entry(each.name).is_output = true;
  }
}

Graph::Scope::~Scope() {
  for (auto& [name, entry] : hidden_) graph_.entry(name) = std::move(entry);
}

// The format asks for nodes in order, but tools that edit models do not all keep to that.
void Graph::order_nodes(const ModelMessage& model) {
  enum class Mark : uint8_t { Unused, Used, Open, Placed };
  std::vector<Mark> marks(model.nodes.size());
  const auto mark = [&](const NodeMessage* node) -> Mark& {
    return marks[node - model.nodes.data()];
  };

  std::vector<std::string_view> wanted;
  wanted.reserve(model.outputs.size());
  for (const ValueMessage& output : model.outputs) wanted.push_back(output.name);
  while (!wanted.empty()) {
    const NodeMessage* node = entry(wanted.back()).producer;
    wanted.pop_back();
    if (!node || std::exchange(mark(node), Mark::Used) == Mark::Used) continue;
    wanted.insert(wanted.end(), node->inputs.begin(), node->inputs.end());
  }

  std::vector<std::pair<const NodeMessage*, size_t>> path;
  const auto open = [&](const NodeMessage* node) {
    if (!node || mark(node) == Mark::Unused || mark(node) == Mark::Placed) return;
    if (std::exchange(mark(node), Mark::Open) == Mark::Open) {
      fail(Code::InvalidModel, "the node '{}' depends on its own result", printable(node->name));
    }
    path.emplace_back(node, 0);
  };
  for (const NodeMessage& start : model.nodes) {
    for (open(&start); !path.empty();) {
      auto& [node, input] = path.back();
      if (input < node->inputs.size()) {
        open(entry(node->inputs[input++]).producer);
      } else {
        mark(node) = Mark::Placed;
        nodes_.push_back(node);
        path.pop_back();
      }
    }
  }
  std::stable_partition(nodes_.begin(), nodes_.end(),
                        [](const NodeMessage* node) { return node->inputs.empty(); });
}

Value Graph::find(std::string_view name) {
  if (name.empty()) return {};
  Entry& found = entry(name);
  if (!found.value && found.initializer) found.value = load(found.initializer->tensor);
  return found.value;
}

Value Graph::load(std::string_view encoded_tensor) {
  return value_of(initializers_.add(builder, encoded_tensor));
}

Value Graph::value_of(TensorId tensor) {
  const DataType type = builder.tensor(tensor).type;
  return {type == kFloat16 ? builder.add(format::CastT{}, {tensor}, {kFloat32}) : tensor, type};
}

TensorId Graph::plain(Value value) {
  if (!builder.tensor(value.tensor).quantized()) return value.tensor;
  if (!value.is_float()) return relabel(builder, value.tensor, {});
  if (!dequantized_.contains(value.tensor)) {
    dequantized_.emplace(value.tensor, builder.add(format::ConvertT{}, {value.tensor}, {kFloat32},
                                                   format::Rounding::Even));
  }
  return dequantized_[value.tensor];
}

TensorId Graph::transpose(TensorId input, const std::vector<int32_t>& permutation) {
  const Tensor& tensor = builder.tensor(input);
  if (!tensor.constant || tensor.quantized()) return builder.transpose(input, permutation);
  std::pair<const void*, std::string> key(tensor.constant->view.data(),
                                          to_string(tensor.type) + to_string(tensor.shape));
  key.second.append(permutation.begin(), permutation.end());
  if (!transposed_.contains(key)) transposed_.emplace(key, builder.transpose(input, permutation));
  return transposed_[key];
}

}  // namespace npu::onnx
