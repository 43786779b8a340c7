// SPDX-License-Identifier: MIT
#include "userspace/plugins/litert/subgraph.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <new>
#include <utility>

#include "base/error.h"

namespace npu::plugin {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
using Kind = SourceGraph::Value::Kind;

std::optional<schema::TensorType> type_of(const TfLiteTensor& tensor) {
  using enum schema::TensorType;
  constexpr std::pair<TfLiteType, schema::TensorType> kTypes[] = {
      {kTfLiteFloat32, FLOAT32}, {kTfLiteFloat16, FLOAT16}, {kTfLiteBool, BOOL},
      {kTfLiteInt4, INT4},       {kTfLiteInt8, INT8},       {kTfLiteInt16, INT16},
      {kTfLiteInt32, INT32},     {kTfLiteInt64, INT64},     {kTfLiteUInt8, UINT8},
      {kTfLiteUInt16, UINT16},   {kTfLiteUInt32, UINT32},   {kTfLiteUInt64, UINT64},
  };
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == tensor.type) return ours;
  }
  return {};
}

std::string text_of(const char* text) {
  return text != nullptr ? text : "";
}

Indices present(const TfLiteIntArray* tensors) {
  Indices indices;
  for (const int index : elements_of(tensors)) {
    if (index != kTfLiteOptionalTensor) indices.push_back(index);
  }
  return indices;
}

// Writes one .tflite file, with only the tensors that are asked for.
class FileWriter {
 public:
  FileWriter(const TfLiteContext& context, const SourceGraph& graph)
      : context_(context), graph_(graph), buffers_{schema::CreateBuffer(file_)} {}

  void add_input(int index, const Extents& shape) { inputs_.push_back(add_tensor(index, shape)); }

  void add_operator(schema::Builtin code, const std::string& type, const TfLiteNode& node) {
    const bool custom = code == schema::Builtin::CUSTOM;
    const auto* custom_options = static_cast<const uint8_t*>(node.custom_initial_data);
    const OperatorOptions options =
        custom ? OperatorOptions{} : write_options(file_, code, node.builtin_data).value();
    const auto inputs = tensors(elements_of(node.inputs));
    const auto outputs = tensors(elements_of(node.outputs));
    const auto intermediates = tensors(elements_of(node.intermediates));
    operators_.push_back(schema::CreateOperator(
        file_, codes_.size(), inputs, outputs, options.type, options.table,
        custom ? file_.CreateVector(custom_options, node.custom_initial_data_size) : 0,
        intermediates));
    codes_.push_back(schema::CreateOperatorCode(file_, 0, file_.CreateString(type), code));
  }

  Model compile(const Indices& outputs) && {
    constexpr uint32_t kSchemaVersion = 3;
    const auto listed_outputs = tensors(outputs);
    const auto graph =
        schema::CreateGraph(file_, file_.CreateVector(tensors_), file_.CreateVector(inputs_),
                            listed_outputs, file_.CreateVector(operators_));
    const std::vector graphs{graph};
    schema::FinishModelBuffer(
        file_, schema::CreateModelDirect(file_, kSchemaVersion, &codes_, &graphs, &buffers_));
    return Model::load_memory(std::as_bytes(std::span(file_.GetBufferPointer(), file_.GetSize())));
  }

 private:
  Offset<flatbuffers::Vector<int32_t>> tensors(std::span<const int> indices) {
    std::vector<int32_t> positions;
    for (const int index : indices) {
      positions.push_back(
          index == kTfLiteOptionalTensor ? -1 : add_tensor(index, graph_.values[index].shape));
    }
    return file_.CreateVector(positions);
  }

  int32_t add_tensor(int index, const Extents& shape) {
    const auto [entry, is_new] = positions_.emplace(index, tensors_.size());
    if (!is_new) return entry->second;
    const TfLiteTensor& tensor = context_.tensors[index];
    const uint32_t buffer = graph_.values[index].kind == Kind::Constant ? add_buffer(tensor) : 0;
    const std::vector<int32_t> extents(shape.begin(), shape.end());
    tensors_.push_back(schema::CreateTensorDirect(
        file_, &extents, type_of(tensor).value_or(schema::TensorType::RESOURCE), buffer,
        tensor.name, quantization(tensor.quantization), tensor.is_variable,
        sparsity(tensor.sparsity)));
    return entry->second;
  }

  uint32_t add_buffer(const TfLiteTensor& tensor) {
    constexpr size_t kAlignment = 16;
    constexpr size_t kMostBytes = size_t{2000} << 20;
    if (file_.GetSize() + tensor.bytes > kMostBytes) {
      throw Error(NPU_LIMIT_EXCEEDED, "a partition's constants must fit in 2000 MiB");
    }
    file_.ForceVectorAlignment(tensor.bytes, 1, kAlignment);
    buffers_.push_back(
        schema::CreateBuffer(file_, file_.CreateVector(tensor.data.uint8, tensor.bytes)));
    return buffers_.size() - 1;
  }

  Offset<schema::Quantization> quantization(const TfLiteQuantization& given) {
    if (given.type == kTfLiteNoQuantization) return 0;
    if (given.type != kTfLiteAffineQuantization) return schema::CreateQuantization(file_, 0, 0, 1);
    const auto& affine = *static_cast<const TfLiteAffineQuantization*>(given.params);
    const std::vector<float> scales(affine.scale->data, affine.scale->data + affine.scale->size);
    const std::span narrow = elements_of(affine.zero_point);
    const std::vector<int64_t> zero_points(narrow.begin(), narrow.end());
    return schema::CreateQuantizationDirect(file_, &scales, &zero_points, 0,
                                            affine.quantized_dimension);
  }

  Offset<schema::Sparsity> sparsity(const TfLiteSparsity* given) {
    if (given == nullptr) return 0;
    const auto list = [&](const TfLiteIntArray* array) {
      return file_.CreateVector(elements_of(array).data(), elements_of(array).size());
    };
    constexpr auto kWide = schema::Indices::Int32Indices;
    std::vector<Offset<schema::SparseLevel>> levels;
    for (const auto& level : std::span(given->dim_metadata, given->dim_metadata_size)) {
      if (level.format == kTfLiteDimDense) {
        levels.push_back(schema::CreateSparseLevel(file_, false, level.dense_size));
        continue;
      }
      const auto segments = schema::CreateInt32Indices(file_, list(level.array_segments));
      const auto indices = schema::CreateInt32Indices(file_, list(level.array_indices));
      levels.push_back(schema::CreateSparseLevel(file_, true, 0, kWide, segments.Union(), kWide,
                                                 indices.Union()));
    }
    return schema::CreateSparsity(file_, list(given->traversal_order), list(given->block_map),
                                  file_.CreateVector(levels));
  }

  const TfLiteContext& context_;
  const SourceGraph& graph_;
  FlatBufferBuilder file_;
  std::map<int, int32_t> positions_;
  std::vector<int32_t> inputs_;
  std::vector<Offset<schema::Buffer>> buffers_;
  std::vector<Offset<schema::Tensor>> tensors_;
  std::vector<Offset<schema::OperatorCode>> codes_;
  std::vector<Offset<schema::Operator>> operators_;
};

}  // namespace

std::span<const int> elements_of(const TfLiteIntArray* array) {
  if (array == nullptr) return {};
  return {array->data, static_cast<size_t>(array->size)};
}

Extents extents_of(const TfLiteTensor& tensor) {
  const std::span extents = elements_of(tensor.dims);
  return {extents.begin(), extents.end()};
}

TfLiteIntArray* new_array(std::span<const int> elements) {
  auto* array =
      static_cast<TfLiteIntArray*>(malloc(sizeof(TfLiteIntArray) + elements.size_bytes()));
  if (array == nullptr) throw std::bad_alloc();
  array->size = static_cast<int>(elements.size());
  std::ranges::copy(elements, array->data);
  return array;
}

Subgraph::Subgraph(TfLiteContext& context) : context_(context) {
  for (const TfLiteTensor& tensor : std::span(context.tensors, context.tensors_size)) {
    Value& value = values.emplace_back();
    value.shape = extents_of(tensor);
    value.open_shape = std::ranges::count(elements_of(tensor.dims_signature), -1) > 0;
    if (tensor.allocation_type == kTfLiteMmapRo) value.kind = Kind::Constant;
    if (tensor.is_variable) value.kind = Kind::State;
  }

  TfLiteIntArray* plan = nullptr;
  require(context.GetExecutionPlan(&context, &plan) == kTfLiteOk, Code::Internal,
          "LiteRT gives no execution plan");
  Indices all;
  for (const int number : elements_of(plan)) {
    all.push_back(static_cast<int>(nodes.size()));
    add_node(number);
  }
  // LiteRT tells a delegate the subgraph's outputs only as those of a partition that has it all.
  for (const TfLiteDelegateParams& whole : preview(all)) {
    for (const int index : present(whole.output_tensors)) values[index].is_output = true;
  }

  std::vector<int> readers(values.size());
  for (const Node& node : nodes) {
    for (const int index : node.inputs) ++readers[index];
  }
  for (Node& node : nodes) {
    for (const int index : node.inputs) {
      if (values[index].kind != Kind::State || readers[index] == 1) continue;
      node.obstacle = "it shares a variable with another node";
    }
  }
}

void Subgraph::add_node(int number) {
  using enum schema::Builtin;
  TfLiteNode* node = nullptr;
  TfLiteRegistration* registration = nullptr;
  require(context_.GetNodeAndRegistration(&context_, number, &node, &registration) == kTfLiteOk,
          Code::Internal, "LiteRT has no node {}", number);
  const auto code = static_cast<schema::Builtin>(registration->builtin_code);
  operators_.push_back({code, *node});

  Node& added = nodes.emplace_back();
  added.number = number;
  added.type = code == CUSTOM ? text_of(registration->custom_name) : EnumNameBuiltin(code);
  if (added.type.empty()) added.type = formatted("operator {}", registration->builtin_code);
  added.inputs = present(node->inputs);
  added.outputs = present(node->outputs);
  if (!added.outputs.empty()) added.name = text_of(context_.tensors[added.outputs[0]].name);
  added.shape_follows_data = code == WHERE || code == UNIQUE;
  added.obstacle = obstacle_of(operators_.back());
}

std::string Subgraph::obstacle_of(const Operator& source) const {
  using enum schema::Builtin;
  if (source.code == WHILE || source.code == IF || source.code == STABLEHLO_COMPOSITE) {
    return "it runs other subgraphs, which are placed on their own";
  }
  FlatBufferBuilder scratch;
  if (source.code != CUSTOM && !write_options(scratch, source.code, source.node.builtin_data)) {
    return "this operator is not supported; docs/operators.md lists those that are";
  }
  for (const TfLiteIntArray* tensors : {source.node.inputs, source.node.outputs}) {
    for (const int index : present(tensors)) {
      const TfLiteTensor& tensor = context_.tensors[index];
      if (type_of(tensor)) continue;
      return formatted("the type of '{}' (TfLiteType {}) is not supported", text_of(tensor.name),
                       static_cast<int>(tensor.type));
    }
  }
  return "";
}

std::span<const TfLiteDelegateParams> Subgraph::preview(const Indices& chosen) const {
  Indices numbers;
  for (const int node : chosen) numbers.push_back(static_cast<int>(nodes[node].number));
  const std::unique_ptr<TfLiteIntArray, decltype(&free)> array(new_array(numbers), free);
  TfLiteDelegateParams* partitions = nullptr;
  int count = 0;
  require(context_.PreviewDelegatePartitioning(&context_, array.get(), &partitions, &count) ==
              kTfLiteOk,
          Code::Internal, "LiteRT cannot partition the graph");
  return {partitions, static_cast<size_t>(count)};
}

std::vector<Indices> Subgraph::group(const Indices& chosen) const {
  std::map<int64_t, int> by_number;
  for (const int node : chosen) by_number.emplace(nodes[node].number, node);
  std::vector<Indices> groups;
  for (const TfLiteDelegateParams& partition : preview(chosen)) {
    Indices& members = groups.emplace_back();
    for (const int number : elements_of(partition.nodes_to_replace)) {
      members.push_back(by_number.at(number));
    }
  }
  return groups;
}

Model Subgraph::compile(const Partition& partition,
                        const std::vector<Extents>& input_shapes) const {
  FileWriter writer(context_, *this);
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    writer.add_input(partition.inputs[i], input_shapes[i]);
  }
  for (const int node : partition.nodes) {
    writer.add_operator(operators_[node].code, nodes[node].type, operators_[node].node);
  }
  return std::move(writer).compile(partition.outputs);
}

}  // namespace npu::plugin
