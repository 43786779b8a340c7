// SPDX-License-Identifier: MIT
// The numbers in this file are onnx.proto's field numbers.
#include "userspace/compiler/onnx/messages.h"

#include <unordered_set>

#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "firmware/program/limits.h"
#include "userspace/compiler/onnx/importer.h"

namespace npu {
namespace onnx {
namespace {

using protozero::pbf_wire_type;

constexpr int64_t kMostAttributes = 64;
constexpr int64_t kMostDimensions = 64;
constexpr int kDeepestBranch = 16;

// Walks the fields of one message. Those that nobody reads are skipped.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  bool next() {
    if (unread_) reader_.skip();
    unread_ = reader_.next();
    return unread_;
  }
  bool is(uint32_t number) const { return reader_.tag() == number; }

  int64_t integer() { return take(pbf_wire_type::varint).get_int64(); }
  float number() { return take(pbf_wire_type::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = take(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // A repeated field may come packed or one value at a time.
  void append_to(std::vector<int64_t>& values) {
    if (!is_packed()) return values.push_back(integer());
    for (const int64_t value : take(reader_.wire_type()).get_packed_int64())
      values.push_back(value);
  }
  void append_to(std::vector<float>& values) {
    if (!is_packed()) return values.push_back(number());
    const std::string_view packed = bytes();
    if (packed.size() % sizeof(float) != 0) throw protozero::invalid_length_exception();
    const size_t count = values.size();
    values.resize(count + packed.size() / sizeof(float));
    packed.copy(reinterpret_cast<char*>(values.data() + count), packed.size());
  }

 private:
  bool is_packed() const { return reader_.wire_type() == pbf_wire_type::length_delimited; }

  protozero::pbf_reader& take(pbf_wire_type type) {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

template <class Message>
void append(std::vector<Message>& list, Message message, int64_t limit, std::string_view kind) {
  require(std::ssize(list) < limit, Code::LimitExceeded, "the model has more than {} {}", limit,
          kind);
  list.push_back(std::move(message));
}

// The last field of that number, as protocol buffers have it.
std::optional<std::string_view> find_bytes(std::string_view bytes, uint32_t number) {
  std::optional<std::string_view> found;
  for (Fields field(bytes); field.next();) {
    if (field.is(number)) found = field.bytes();
  }
  return found;
}

int64_t find_integer(std::string_view bytes, uint32_t number, int64_t absent) {
  for (Fields field(bytes); field.next();) {
    if (field.is(number)) absent = field.integer();
  }
  return absent;
}

std::string_view find_text(std::string_view bytes, uint32_t number) {
  return find_bytes(bytes, number).value_or("");
}

std::string_view domain_named(std::string_view name) {
  return name == "ai.onnx" ? "" : name;
}

void read_graph(std::string_view bytes, ModelMessage& model, int depth);

void add_outer_names(std::string_view encoded_branch, int depth,
                     std::vector<std::string_view>& names) {
  require(depth < kDeepestBranch, Code::LimitExceeded,
          "the model's If nodes are nested more than {} deep", kDeepestBranch);
  ModelMessage branch;
  read_graph(encoded_branch, branch, depth + 1);
  std::unordered_set<std::string_view> known{""};
  const auto use = [&](std::string_view name) {
    if (known.insert(name).second) append(names, name, limits::kTensors, "inputs to a node");
  };
  for (const InitializerMessage& each : branch.initializers) known.insert(each.name);
  for (const NodeMessage& node : branch.nodes) {
    for (const std::string_view name : node.inputs) use(name);
    known.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const ValueMessage& output : branch.outputs) use(output.name);
}

NodeMessage read_node(std::string_view bytes, int depth) {
  NodeMessage node;
  for (Fields field(bytes); field.next();) {
    if (field.is(1)) append(node.inputs, field.bytes(), limits::kTensors, "inputs to a node");
    if (field.is(2)) append(node.outputs, field.bytes(), limits::kTensors, "outputs of a node");
    if (field.is(3)) node.name = field.bytes();
    if (field.is(4)) node.type = field.bytes();
    if (field.is(5)) append(node.attributes, field.bytes(), kMostAttributes, "attributes a node");
    if (field.is(7)) node.domain = domain_named(field.bytes());
  }
  if (node.type == "If") {
    for (const std::string_view attribute : node.attributes) {
      add_outer_names(find_text(attribute, 6), depth, node.inputs);
    }
  }
  return node;
}

ValueMessage read_value(std::string_view bytes) {
  const std::string_view tensor_type = find_text(find_text(bytes, 2), 1);
  ValueMessage value{find_text(bytes, 1), find_integer(tensor_type, 1, 0)};
  const std::optional<std::string_view> shape = find_bytes(tensor_type, 2);
  if (!shape) return value;
  value.dimensions.emplace();
  for (Fields field(*shape); field.next();) {
    if (!field.is(1)) continue;
    const std::string_view dimension = field.bytes();
    append(*value.dimensions, {find_integer(dimension, 1, -1), find_text(dimension, 2)},
           kMostDimensions, "axes in a shape");
  }
  return value;
}

void read_graph(std::string_view bytes, ModelMessage& model, int depth) {
  for (Fields field(bytes); field.next();) {
    if (field.is(1)) {
      append(model.nodes, read_node(field.bytes(), depth), limits::kOperations, "nodes");
    }
    if (field.is(5)) {
      const std::string_view tensor = field.bytes();
      append(model.initializers, {find_text(tensor, 8), tensor}, limits::kTensors, "initializers");
    }
    if (field.is(11)) append(model.inputs, read_value(field.bytes()), limits::kTensors, "inputs");
    if (field.is(12)) append(model.outputs, read_value(field.bytes()), limits::kTensors, "outputs");
    if (field.is(13)) append(model.values, read_value(field.bytes()), limits::kTensors, "values");
    require(!field.is(15), Code::Unsupported,
            "the model has sparse initializers; save it with dense ones");
  }
}

ModelMessage read_model(std::string_view bytes) {
  ModelMessage model;
  for (Fields field(bytes); field.next();) {
    if (field.is(7)) read_graph(field.bytes(), model, 0);
    if (field.is(8)) {
      const std::string_view opset = field.bytes();
      if (!domain_named(find_text(opset, 1)).empty()) continue;
      model.opset = std::max(model.opset, find_integer(opset, 2, 0));
    }
  }
  require(!model.outputs.empty(), Code::InvalidModel, "the ONNX model has no graph with outputs");
  return model;
}

ModelMessage read_branch(std::string_view bytes) {
  ModelMessage branch;
  read_graph(bytes, branch, 0);
  return branch;
}

TensorMessage read_tensor(std::string_view bytes) {
  TensorMessage tensor;
  for (Fields field(bytes); field.next();) {
    if (field.is(1)) field.append_to(tensor.extents);
    if (field.is(2)) tensor.element_type = field.integer();
    if (field.is(4)) field.append_to(tensor.floats);
    if (field.is(5) || field.is(7)) field.append_to(tensor.integers);
    if (field.is(8)) tensor.name = field.bytes();
    if (field.is(9)) tensor.raw = field.bytes();
    if (field.is(13)) {
      const std::string_view entry = field.bytes();
      const std::string_view key = find_text(entry, 1);
      if (key == "location") tensor.location = find_text(entry, 2);
      if (key == "offset") tensor.offset = find_text(entry, 2);
      if (key == "length") tensor.length = find_text(entry, 2);
    }
    if (field.is(14)) tensor.external = field.integer() == 1;
  }
  return tensor;
}

AttributeMessage read_attribute(std::string_view bytes) {
  AttributeMessage attribute;
  for (Fields field(bytes); field.next();) {
    if (field.is(1)) attribute.name = field.bytes();
    if (field.is(2)) attribute.number = field.number();
    if (field.is(3)) attribute.integer = field.integer();
    if (field.is(4)) attribute.text = field.bytes();
    if (field.is(5)) attribute.tensor = field.bytes();
    if (field.is(6)) attribute.graph = field.bytes();
    if (field.is(7)) field.append_to(attribute.numbers);
    if (field.is(8)) field.append_to(attribute.integers);
    if (field.is(9)) attribute.texts.push_back(field.bytes());
  }
  return attribute;
}

template <class Message>
Message decode(Message (*read)(std::string_view), std::string_view bytes) {
  try {
    return read(bytes);
  } catch (const protozero::end_of_buffer_exception&) {
    fail(Code::InvalidModel, "the ONNX model is cut short or damaged; copy or download it again");
  } catch (const protozero::exception& error) {
    fail(Code::InvalidModel, "the ONNX model is damaged ({})", error.what());
  }
}

}  // namespace

ModelMessage decode_model(std::string_view bytes) {
  return decode(read_model, bytes);
}
ModelMessage decode_branch(std::string_view bytes) {
  return decode(read_branch, bytes);
}

TensorMessage decode_tensor(std::string_view bytes) {
  return decode(read_tensor, bytes);
}
AttributeMessage decode_attribute(std::string_view bytes) {
  return decode(read_attribute, bytes);
}

}  // namespace onnx

// Writers put fields in order, and the first, which every model must have, is a small version.
bool is_onnx(std::span<const std::byte> file) {
  constexpr std::byte kVersionField{1 << 3};
  return file.size() > 2 && file[0] == kVersionField && file[1] < std::byte{0x80};
}

}  // namespace npu
