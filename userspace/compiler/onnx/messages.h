// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// The parts of onnx.proto's messages that we read. Every view points into the file.
namespace npu::onnx {

struct TensorMessage {
  std::string_view name;
  int64_t element_type = 0;
  std::vector<int64_t> extents;
  // The elements are in one of these.
  std::string_view raw;
  std::vector<float> floats;
  std::vector<int64_t> integers;
  bool external = false;
  std::string_view location;
  std::string_view offset;
  std::string_view length;
};

struct AttributeMessage {
  std::string_view name;
  float number = 0;
  int64_t integer = 0;
  std::string_view text;
  std::string_view tensor;  // still encoded
  std::string_view graph;   // likewise
  std::vector<float> numbers;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
};

struct NodeMessage {
  std::string_view name;
  std::string_view type;
  std::string_view domain;  // empty for the standard one
  // For an If, also the values that its branches take from outside.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<std::string_view> attributes;  // still encoded
};

struct Dimension {
  int64_t extent = -1;
  std::string_view name;
};

struct ValueMessage {
  std::string_view name;
  int64_t element_type = 0;  // 0 unless it is a tensor
  std::optional<std::vector<Dimension>> dimensions;
};

struct InitializerMessage {
  std::string_view name;
  std::string_view tensor;  // still encoded
};

struct ModelMessage {
  int64_t opset = 0;  // of the standard domain
  std::vector<NodeMessage> nodes;
  std::vector<InitializerMessage> initializers;
  std::vector<ValueMessage> inputs;
  std::vector<ValueMessage> outputs;
  std::vector<ValueMessage> values;
};

ModelMessage decode_model(std::string_view bytes);
ModelMessage decode_branch(std::string_view bytes);
TensorMessage decode_tensor(std::string_view bytes);
AttributeMessage decode_attribute(std::string_view bytes);

}  // namespace npu::onnx
