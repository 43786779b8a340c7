// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "userspace/compiler/compile.h"
#include "userspace/compiler/onnx/initializers.h"

namespace npu::onnx {

// What holds one of the model's values. float16 is held as float32. A quantised tensor holds a
// float value until something needs it dequantised, and an integer value keeps the scale that it
// was made with, so that quantised models stay on the integer kernels.
struct Value {
  TensorId tensor = kAbsent;
  DataType type;  // as the model has it

  explicit operator bool() const { return tensor != kAbsent; }
  bool is_float() const { return type.code == TypeCode::Float; }
};

// The values of a model by name, and the program that is being built from it.
class Graph {
 public:
  struct Entry {
    Value value;
    const InitializerMessage* initializer = nullptr;
    const ValueMessage* declaration = nullptr;
    const NodeMessage* producer = nullptr;
    std::vector<const NodeMessage*> readers;
    bool is_output = false;
  };

  // While it lives, the names that a branch of an If defines are the branch's own.
  class Scope {
   public:
    Scope(Graph& graph, const ModelMessage& branch);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Graph& graph_;
    std::unordered_map<std::string_view, Entry> hidden_;
  };

  Graph(const ModelMessage& model, const Bytes& file, const CompileOptions& options);

  // The nodes that the outputs depend on, each after those that it reads, and constants first.
  const std::vector<const NodeMessage*>& nodes() const { return nodes_; }
  Entry& entry(std::string_view name) { return entries_[name]; }
  // Empty if it has not been computed, or cannot be.
  Value find(std::string_view name);

  Value load(std::string_view encoded_tensor);
  // Of a tensor that has the value's own type.
  Value value_of(TensorId tensor);
  // Without quantisation: float32 for a float value, and else the stored integers.
  TensorId plain(Value value);

  // Weights that several nodes share are transposed once.
  TensorId transpose(TensorId input, const std::vector<int32_t>& permutation);

  const int64_t opset;
  GraphBuilder builder;

 private:
  void order_nodes(const ModelMessage& model);

  Initializers initializers_;
  std::unordered_map<std::string_view, Entry> entries_;
  std::unordered_map<TensorId, TensorId> dequantized_;
  // By the elements' address and what is done with them.
  std::map<std::pair<const void*, std::string>, TensorId> transposed_;
  std::vector<const NodeMessage*> nodes_;
};

}  // namespace npu::onnx
