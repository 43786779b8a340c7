// SPDX-License-Identifier: MIT
#include "tests/fuzz/support/draft.h"

#include <cmath>

#include "tests/fuzz/support/execution.h"

namespace npu::fuzz {
namespace {

constexpr double kLargestConstantBytes = 256 << 10;

}  // namespace

int64_t Draft::channels() {
  if (choices.coin()) return choices.usually(1, 20);
  return choices.pick({1, 3, 4, 8, 8, 16, 16, 24, 32, 33, 48, 64, 70, 128, 300, 0});
}

Shape Draft::any_shape(int rank) {
  Shape shape;
  for (int axis = 0; axis + 1 < rank; ++axis) {
    const bool spatial = rank <= 4 && axis + 3 >= rank;
    shape.push_back(choices.usually(1, spatial ? choices.pick({3, 6, 12, 30}) : 2));
  }
  if (rank > 0) shape.push_back(channels());
  return shape;
}

Encoding Draft::encoding(DataType type) {
  if (!type.is_integer() || choices.one_in(12) != (type.bits > 16)) return {type};
  const auto [lowest, highest] = range_of(type.bits < 32 ? type : kInt32);
  const int64_t zero_point =
      choices.pick({int64_t{0}, lowest, highest, choices.between(lowest, highest)});
  const float scale =
      choices.coin() ? std::ldexp(1.0F, choices.between(-16, 2)) : choices.real(0.001F, 0.2F);
  return {type, Quantization::per_tensor(scale, zero_point)};
}

DataType Draft::any_type() {
  return choices.pick({kFloat32, kFloat32, kFloat32, kInt8, kInt8, kUInt8, kUInt8, kInt16, kUInt16,
                       kInt32, kInt32, kInt64, kBool, kUInt32, kFloat16,
                       choices.pick({kUInt64, kFloat64})});
}

TensorId Draft::add_input(const Shape& shape, const Encoding& encoding) {
  const TensorId input = builder.add_input({}, shape, encoding);
  const bool poolable = encoding.type == kFloat32 || encoding.type == kInt16 ||
                        encoding.type == kInt8 || encoding.type == kUInt8;
  if (shape.rank() != 4 || !poolable || encoding.quantization.axis >= 0 || choices.coin()) {
    return input;
  }
  // A pool leaves it in blocks, for which most operators have code of their own.
  return builder.add(format::PoolT{.window = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}},
                     {input});
}

TensorId Draft::subject(std::initializer_list<DataType> types, int rank) {
  if (!results_.empty() && !choices.one_in(8)) {
    const TensorId earlier = choices.one_in(4)
                                 ? results_[choices.between(0, std::ssize(results_) - 1)]
                                 : results_.back();
    const Tensor& tensor = builder.tensor(earlier);
    if ((types.size() == 0 || std::ranges::contains(types, tensor.type)) &&
        (rank < 0 || tensor.shape.rank() == rank)) {
      return earlier;
    }
  }
  if (rank < 0) rank = choices.coin() ? 4 : choices.between(0, choices.pick({3, kMaxRank}));
  const Shape shape = any_shape(rank);
  return add_input(shape, encoding(types.size() == 0 ? any_type() : choices.pick(types)));
}

TensorId Draft::operand(const Shape& shape, const Encoding& encoding) {
  for (const TensorId id : results_) {
    const Tensor& tensor = builder.tensor(id);
    if (tensor.shape == shape && tensor.type == encoding.type && choices.coin()) return id;
  }
  double bytes = encoding.type.bytes();
  for (const int64_t extent : shape) bytes *= extent < 0 ? INFINITY : extent;
  if (!(bytes <= kLargestConstantBytes) || choices.one_in(3)) return add_input(shape, encoding);
  std::vector<std::byte> elements(static_cast<size_t>(bytes));
  std::minstd_rand random(choices.bits(1) * 7919);
  fill_elements(encoding.type, elements, random);
  return builder.add_constant(shape, encoding, Bytes::of(std::move(elements)));
}

TensorId Draft::optional_operand(const Shape& shape, const Encoding& encoding) {
  return choices.coin() ? operand(shape, encoding) : kAbsent;
}

Shape Draft::partner_of(const Shape& shape) {
  if (choices.coin()) return shape;
  Shape partner;
  for (int axis = choices.between(0, shape.rank()); axis < shape.rank(); ++axis) {
    const int64_t other = shape[axis] == 1 ? choices.usually(1, 9) : 1;
    partner.push_back(choices.coin() ? other : shape[axis]);
  }
  return partner;
}

void Draft::add_operation(Operation operation, std::vector<Encoding> outputs) {
  operation.rounding = choices.any<format::Rounding>();
  if (definition_of(operation).clamps && choices.one_in(3)) {
    operation.clamp = {choices.coin() ? 0 : choices.real(-4, 1),
                       choices.coin() ? INFINITY : choices.real(0, 8)};
  }
  const std::vector<TensorId> inputs = operation.inputs;
  const std::vector<TensorId> added =
      builder.add_operation(std::move(operation), std::move(outputs));
  if (!choices.one_in(8)) {
    std::erase_if(unread_, [&](TensorId id) { return std::ranges::contains(inputs, id); });
  }
  results_.append_range(added);
  unread_.append_range(added);
}

std::optional<Program> Draft::finish() && {
  if (unread_.empty()) return {};
  const std::string name = std::to_string(choices.bits(2));
  for (const TensorId id : unread_) builder.add_output({.tensor = id, .name = name});
  return std::move(builder).finish();
}

}  // namespace npu::fuzz
