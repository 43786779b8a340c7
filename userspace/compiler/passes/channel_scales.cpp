// SPDX-License-Identifier: MIT
// Quantised networks that split and join channels, as ShuffleNet does, often dequantise to do so,
// because the parts have different scales. The bytes can move instead, each channel keeping its own
// scale until it is quantised again.
#include <algorithm>

#include "userspace/compiler/compositions.h"
#include "userspace/compiler/constants.h"
#include "userspace/compiler/passes/analysis.h"
#include "userspace/compiler/passes/stages.h"

namespace npu::passes {
namespace {

constexpr int64_t kMostChannels = 1 << 13;

// A float tensor as bytes: real = factor * stored + offset, by channel.
struct Twin {
  TensorId bytes = kAbsent;
  std::vector<double> factors;
  std::vector<double> offsets;
  bool joined = false;

  void append(const Twin& source, int64_t channel) {
    factors.push_back(source.factors[channel]);
    offsets.push_back(source.offsets[channel]);
    joined |= source.joined;
  }
};

bool has_byte_steps(const Tensor& tensor) {
  return is_byte(tensor.type) && tensor.quantized() && tensor.quantization.axis < 0;
}

class TwinMaker {
 public:
  explicit TwinMaker(const Program& source)
      : source_(source), copier_(source), twins_(source.tensors.size()) {}

  Program rebuild() && {
    for (const Port& port : source_.inputs)
      copier_.add_input(port, source_.tensors[port.tensor].shape);
    for (const Operation& operation : source_.operations) {
      const Node node{source_, operation};
      builder_.set_source(operation.name, operation.source_operator);
      if (requantize(node)) continue;
      copier_.adopt(node, add_copy(builder_, node, copier_.inputs_of(node)));
      const Shape& shape = node.output().shape;
      if (node.output().type == kFloat32 && shape.rank() > 0 && shape.elements() > 0 &&
          shape[shape.rank() - 1] <= kMostChannels) {
        twins_[node.output_id()] = twin_of(node, shape.rank() - 1);
      }
    }
    return std::move(copier_).finish();
  }

 private:
  bool requantize(const Node& node) {
    const Twin& twin = twins_[node.input_id(0)];
    const Tensor& output = node.output();
    if (!attributes_if<format::ConvertT>(node.operation) || !twin.joined ||
        !has_byte_steps(output) || node.operation.rounding != format::Rounding::Even) {
      return false;
    }
    const TensorId result = quantized_affine(builder_, twin.bytes, twin.factors, twin.offsets,
                                             {output.type, output.quantization});
    if (result != kAbsent) copier_.adopt(node, {result});
    return result != kAbsent;
  }

  Twin twin_of(const Node& node, int last) {
    const int64_t channels = node.output().shape[last];
    const Tensor& input = node.input(0);
    if (attributes_if<format::ConvertT>(node.operation) && has_byte_steps(input)) {
      const double scale = input.quantization.scale();
      return {relabel(builder_, copier_.copy_of(node.input_id(0)), Quantization::per_tensor(1, 0)),
              std::vector(channels, scale),
              std::vector(channels, -scale * input.quantization.zero_point())};
    }
    const Twin& first = twins_[node.input_id(0)];
    if (first.bytes == kAbsent) return {};
    Twin twin;
    std::vector<TensorId> inputs{first.bytes};
    const auto* concatenate = attributes_if<format::ConcatenateT>(node.operation);
    const auto* gather = attributes_if<format::GatherT>(node.operation);
    if (concatenate && concatenate->axis == last) {
      inputs.clear();
      for (const TensorId id : node.operation.inputs) {
        const Twin& part = twins_[id];
        if (part.bytes == kAbsent || type_of(part) != type_of(first)) return {};
        inputs.push_back(part.bytes);
        for (size_t channel = 0; channel < part.factors.size(); ++channel)
          twin.append(part, channel);
      }
      twin.joined = true;
    } else if (const auto* slice = attributes_if<format::SliceT>(node.operation)) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        twin.append(first, slice->starts[last] + channel * slice->steps[last]);
      }
    } else if (gather && gather->axis == last && input.shape.rank() == last + 1 &&
               gather->batch_axes == 0 && node.input(1).constant) {
      inputs.push_back(copier_.copy_of(node.input_id(1)));
      for (const int64_t channel : integer_elements(node.input(1))) {
        if (channel < 0 || channel >= input.shape[last]) return {};
        twin.append(first, channel);
      }
    } else {
      return {};
    }
    twin.bytes = builder_.add_operation({node.operation.attributes, std::move(inputs)},
                                        {builder_.encoding(first.bytes)})[0];
    return twin;
  }

  DataType type_of(const Twin& twin) const { return builder_.tensor(twin.bytes).type; }

  const Program& source_;
  Copier copier_;
  GraphBuilder& builder_ = copier_.builder;
  std::vector<Twin> twins_;  // by tensor of the source
};

}  // namespace

void keep_channels_quantized(Program& program) {
  const auto joins_floats = [&](const Operation& operation) {
    return attributes_if<format::ConcatenateT>(operation) &&
           program.tensors[operation.outputs[0]].type == kFloat32;
  };
  const auto quantizes = [&](const Operation& operation) {
    return attributes_if<format::ConvertT>(operation) &&
           operation.rounding == format::Rounding::Even;
  };
  const auto has = [&](auto kind) {
    return std::any_of(program.operations.begin(), program.operations.end(), kind);
  };
  if (has(joins_floats) && has(quantizes)) program = TwinMaker(program).rebuild();
}

}  // namespace npu::passes
