// SPDX-License-Identifier: MIT
// Operators that run other graphs of the file, whose nodes take their place.
#include "userspace/compiler/constants.h"
#include "userspace/compiler/tflite/source_node.h"

namespace npu::tflite {
namespace {

std::vector<TensorId> inputs_of(const SourceNode& node) {
  std::vector<TensorId> inputs(node.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = node.input(i);
  return inputs;
}

// Keras writes its recurrent layers as loops that count the steps of a sequence.
Results unroll(const SourceNode& node) {
  const auto& options = node.options<schema::WhileOptions>();
  std::vector<TensorId> values = inputs_of(node);
  while (true) {
    const std::vector<TensorId> verdict = node.graphs.add_graph(options.condition(), values);
    require(verdict.size() == 1 && node.builder.shape(verdict[0]).elements() == 1,
            Code::InvalidModel, "the loop's condition must give one value");
    const Tensor& goes_on = node.builder.tensor(verdict[0]);
    require(goes_on.constant.has_value(), Code::Unsupported,
            "the number of rounds must be constant, but this model computes it from its inputs");
    if (integer_elements(goes_on)[0] == 0) return values;
    values = node.graphs.add_graph(options.body(), values);
  }
}

// The PyTorch converter marks some layers in this way, and spells each out in a graph.
Results decompose(const SourceNode& node) {
  const auto* options = node.source.more_options_as_CompositeOptions();
  require(options != nullptr, Code::InvalidModel, "the node's options are missing");
  return node.graphs.add_graph(options->decomposition(), inputs_of(node));
}

constexpr Converter kConverters[] = {{"STABLEHLO_COMPOSITE", decompose}, {"WHILE", unroll}};

}  // namespace

std::span<const Converter> subgraph_converters() {
  return kConverters;
}

}  // namespace npu::tflite
