// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <string>

#include "userspace/compiler/compile.h"
#include "userspace/compiler/graph_builder.h"
#include "userspace/compiler/onnx/messages.h"

namespace npu::onnx {

// The type of one of TensorProto's codes, if it has one.
std::optional<DataType> declared_type(int64_t code);
// Fails for a type that the device does not compute with.
DataType supported_type(int64_t code);

// Makes constants of the tensors in a model and in its external data files.
class Initializers {
 public:
  Initializers(Bytes file, const CompileOptions& options)
      : file_(std::move(file)), options_(options) {}

  TensorId add(GraphBuilder& builder, std::string_view encoded);
  // Of the model and the external files that have been opened.
  int64_t file_bytes() const { return std::ssize(file_.view) + external_bytes_; }

 private:
  Bytes external_elements(const TensorMessage& tensor, int64_t bytes);

  Bytes file_;
  const CompileOptions& options_;
  std::map<std::string_view, Bytes> external_files_;
  int64_t external_bytes_ = 0;
};

}  // namespace npu::onnx
