// SPDX-License-Identifier: MIT
// The .onnx importer, the passes, and whatever they give.
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "tests/fuzz/support/target.h"
#include "userspace/compiler/onnx/importer.h"

using namespace npu;
using namespace npu::fuzz;

namespace {

using Wire = protozero::pbf_wire_type;

// Changing bytes would break the lengths around them, so the mutator works on the tree of messages.
enum class Kind {
  Leaf,
  Model,
  Opset,
  Graph,
  Node,
  Attribute,
  Tensor,
  Value,
  Type,
  TensorType,
  Shape,
  Dimension
};

struct Nesting {
  Kind outer;
  uint32_t number;
  Kind inner;
};

constexpr Nesting kNestings[] = {
    {Kind::Model, 7, Kind::Graph},      {Kind::Model, 8, Kind::Opset},
    {Kind::Graph, 1, Kind::Node},       {Kind::Graph, 5, Kind::Tensor},
    {Kind::Graph, 11, Kind::Value},     {Kind::Graph, 12, Kind::Value},
    {Kind::Graph, 13, Kind::Value},     {Kind::Node, 5, Kind::Attribute},
    {Kind::Attribute, 5, Kind::Tensor}, {Kind::Attribute, 6, Kind::Graph},
    {Kind::Value, 2, Kind::Type},       {Kind::Type, 1, Kind::TensorType},
    {Kind::TensorType, 2, Kind::Shape}, {Kind::Shape, 1, Kind::Dimension}};

struct Field {
  uint32_t number = 0;
  Wire wire = Wire::length_delimited;
  Kind kind = Kind::Leaf;
  int64_t integer = 0;
  std::string bytes;
  std::vector<Field> fields;
};

void decode(std::string_view bytes, Field& message) {
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field& field = message.fields.emplace_back(reader.tag(), reader.wire_type());
    if (field.wire == Wire::varint) field.integer = reader.get_int64();
    if (field.wire == Wire::fixed32) field.integer = reader.get_fixed32();
    if (field.wire == Wire::fixed64) field.integer = reader.get_sfixed64();
    if (field.wire != Wire::length_delimited) continue;
    field.bytes = reader.get_string();
    for (const auto& [outer, number, inner] : kNestings) {
      if (outer == message.kind && number == field.number) field.kind = inner;
    }
    if (field.kind != Kind::Leaf) decode(field.bytes, field);
  }
}

std::string encode(const Field& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message.fields) {
    if (field.wire == Wire::varint) writer.add_int64(field.number, field.integer);
    if (field.wire == Wire::fixed32) writer.add_fixed32(field.number, field.integer);
    if (field.wire == Wire::fixed64) writer.add_sfixed64(field.number, field.integer);
    if (field.wire != Wire::length_delimited) continue;
    writer.add_bytes(field.number, field.kind == Kind::Leaf ? field.bytes : encode(field));
  }
  return bytes;
}

struct Site {
  Field* message;
  size_t index;

  Field& field() const { return message->fields[index]; }
};

void list_sites(Field& message, std::vector<Site>& sites) {
  for (size_t index = 0; index < message.fields.size(); ++index) {
    sites.push_back({&message, index});
    list_sites(message.fields[index], sites);
  }
}

int64_t other_integer(int64_t old, Choices& choices) {
  const auto step = static_cast<uint64_t>(choices.pick({-1, 1}));
  return choices.pick({static_cast<int64_t>(old + step), int64_t{0}, choices.between(-4, 12),
                       choices.between(0, 30), choices.wild_integer()});
}

void change_bytes(const Site& site, Choices& choices) {
  static const std::vector<std::string_view> operators = onnx_operator_names();
  std::string& bytes = site.field().bytes;
  const std::span view(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size());
  if (site.message->kind == Kind::Node && site.field().number == 4) {
    bytes = operators[choices.between(0, std::ssize(operators) - 1)];
  } else if (site.message->kind != Kind::Tensor || site.field().number == 8) {
    const size_t size = bytes.size();
    bytes.resize(size + 24);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  } else if (bytes.size() >= 8 && choices.coin()) {
    const int64_t element = other_integer(0, choices);
    std::memcpy(&view[8 * choices.between(0, std::ssize(view) / 8 - 1)], &element, 8);
  } else {
    change_numbers(view, choices);
  }
}

void mutate(Field& model, Choices& choices) {
  std::vector<Site> sites;
  list_sites(model, sites);
  if (sites.empty()) return;
  const auto any_site = [&] { return sites[choices.between(0, std::ssize(sites) - 1)]; };
  const Site site = any_site();
  Field& field = site.field();
  std::vector<Field>& siblings = site.message->fields;
  const int64_t way = choices.between(0, field.kind == Kind::Leaf ? 7 : 2);
  if (way == 0) {
    siblings.erase(siblings.begin() + site.index);
  } else if (way <= 2) {
    // A field from elsewhere in the model, such as another value's name, joins or replaces it.
    std::erase_if(sites, [&](const Site& other) {
      return other.message->kind != site.message->kind || other.field().wire != field.wire ||
             other.field().kind != field.kind;
    });
    Field copy = any_site().field();
    copy.number = field.number;
    if (way == 1) siblings.emplace(siblings.begin() + site.index);
    siblings[site.index] = std::move(copy);
  } else if (field.wire == Wire::length_delimited) {
    change_bytes(site, choices);
  } else if (field.wire == Wire::fixed32) {
    field.integer = std::bit_cast<uint32_t>(choices.wild_float());
  } else {
    field.integer = other_integer(field.integer, choices);
  }
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bytes file = copy_of({data, size});
  if (is_onnx(file.view)) load_and_run(file);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  const std::vector<uint8_t> decisions = noise(seed, 128);
  Choices choices(decisions);
  if (choices.one_in(16)) return LLVMFuzzerMutate(data, size, capacity);
  Field model{.kind = Kind::Model};
  try {
    decode({reinterpret_cast<const char*>(data), size}, model);
  } catch (const protozero::exception&) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  mutate(model, choices);
  const std::string bytes = encode(model);
  return replace_input(std::as_bytes(std::span(bytes)), data, size, capacity);
}
