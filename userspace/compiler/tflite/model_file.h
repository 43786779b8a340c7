// SPDX-License-Identifier: MIT
#pragma once

#include <tflite/schema_generated.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "userspace/compiler/graph_builder.h"

namespace npu::tflite {

// The format leaves out empty vectors and strings.
template <class Element>
std::span<const Element> elements_of(const flatbuffers::Vector<Element>* vector) {
  if (vector == nullptr) return {};
  return {vector->data(), vector->size()};
}

template <class Element>
uint32_t count_of(const flatbuffers::Vector<Element>* vector) {
  return vector == nullptr ? 0 : vector->size();
}

inline std::string_view text_of(const flatbuffers::String* text) {
  return text == nullptr ? std::string_view() : text->string_view();
}

// One graph of a verified file, in which every index refers to something that exists.
class ModelFile {
 public:
  // Gives the main graph.
  explicit ModelFile(const Bytes& file);
  ModelFile other_graph(int32_t index) const;

  const schema::Graph& graph() const { return *model_->graphs()->Get(graph_); }
  // Null if the file has none for the main graph.
  const schema::Signature* signature() const;
  // "CONV_2D", or a custom operator's own name.
  std::string operator_name(const schema::Operator& source) const;
  bool is_custom(const schema::Operator& source) const;
  std::span<const uint8_t> custom_options(const schema::Operator& source) const;

  const schema::Tensor& tensor(int32_t index) const { return *graph().tensors()->Get(index); }
  std::string_view name(int32_t index) const { return text_of(tensor(index).name()); }
  Shape shape(int32_t index) const;
  // Only 8-bit and 16-bit tensors are quantised in it: the kernels ignore what others declare.
  Encoding encoding(int32_t index) const;
  Quantization declared_quantization(int32_t index) const;

  bool is_constant(int32_t index) const { return !stored_bytes(index).view.empty(); }
  // Dense. They point into the file unless they had to be unpacked.
  Bytes elements(int32_t index) const;

 private:
  void check_indices(int64_t& budget) const;
  schema::Builtin builtin(const schema::Operator& source) const;
  Bytes stored_bytes(int32_t index) const;
  Bytes here_or_at(const flatbuffers::Vector<uint8_t>* here, uint64_t offset, uint64_t size) const;

  Bytes file_;
  const schema::Model* model_;
  int32_t graph_ = 0;
};

// Expands the values of a sparse tensor, each of `element_bytes`, with zeros between them.
Bytes densify(const schema::Sparsity& sparsity, const Shape& shape, int64_t element_bytes,
              const Bytes& values);

}  // namespace npu::tflite
