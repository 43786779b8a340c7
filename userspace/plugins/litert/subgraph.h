// SPDX-License-Identifier: MIT
#pragma once

#include <tensorflow/lite/core/c/common.h>

#include <span>
#include <string>
#include <vector>

#include "userspace/plugins/common/source_graph.h"
#include "userspace/plugins/litert/operator_options.h"

namespace npu::plugin {

// Empty for a null array.
std::span<const int> elements_of(const TfLiteIntArray* array);
Extents extents_of(const TfLiteTensor& tensor);
// In memory from malloc(), as LiteRT expects of an array that it takes over.
TfLiteIntArray* new_array(std::span<const int> elements);

// The execution plan of one of an interpreter's subgraphs, written as .tflite. A value's position
// is its tensor's index. Constants are read from the interpreter, which must outlive this.
class Subgraph final : public SourceGraph {
 public:
  // These two may be called only while the delegate is being applied.
  explicit Subgraph(TfLiteContext& context);
  // As LiteRT will divide the nodes when it replaces them.
  std::vector<Indices> group(const Indices& chosen) const;

  Model compile(const Partition& partition,
                const std::vector<Extents>& input_shapes) const override;

 private:
  struct Operator {
    schema::Builtin code;
    // Its arrays and parameters are the interpreter's.
    TfLiteNode node;
  };

  void add_node(int number);
  std::string obstacle_of(const Operator& source) const;
  std::span<const TfLiteDelegateParams> preview(const Indices& chosen) const;

  TfLiteContext& context_;
  std::vector<Operator> operators_;
};

}  // namespace npu::plugin
