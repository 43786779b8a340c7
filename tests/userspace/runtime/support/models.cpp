// SPDX-License-Identifier: MIT
#include "tests/userspace/runtime/support/models.h"

#include "firmware/program/image.h"
#include "userspace/compiler/graph_builder.h"

namespace npu::test {
namespace {

Encoding bytes() {
  return {kInt8, Quantization::per_tensor(kScale, kZeroPoint)};
}

ModelFile finish(GraphBuilder& builder) {
  const Bytes image = write_image(std::move(builder).finish());
  return {image.view.begin(), image.view.end()};
}

TensorId add_scramble(GraphBuilder& builder, TensorId input) {
  std::vector<int8_t> table;
  for (int value = -128; value < 128; ++value)
    table.push_back(scramble(static_cast<int8_t>(value)));
  return builder.add(format::LookupT{},
                     {input, builder.add_constant({256}, bytes(), Bytes::of(table))});
}

ModelFile dequantizing_file(const Shape& shape, const Quantization& quantization) {
  GraphBuilder builder;
  const TensorId input = builder.add_input({.name = "input"}, shape, {kInt8, quantization});
  builder.add_output({builder.add(format::ConvertT{}, {input}, {kFloat32}), "output"});
  return finish(builder);
}

}  // namespace

ModelFile scramble_file(const std::vector<int64_t>& shape, const std::string& axes) {
  GraphBuilder builder;
  const TensorId input = builder.add_input({.name = "input", .axes = axes}, Shape(shape), bytes());
  builder.add_output({.tensor = add_scramble(builder, input), .name = "output", .axes = axes});
  return finish(builder);
}

ModelFile three_output_file() {
  GraphBuilder builder;
  std::vector<TensorId> steps{
      builder.add_input({.name = "image", .dimension_names = {"N", ""}}, {1, 4}, bytes())};
  for (int step = 1; step <= 4; ++step) {
    builder.set_source(formatted("step {}", step), "SCRAMBLE");
    steps.push_back(add_scramble(builder, steps.back()));
  }
  builder.set_name(steps[3], "hidden");
  builder.add_output({steps[4], "z_boxes", "boxes"});
  builder.add_output({steps[1], "a_scores", "scores"});
  builder.add_output({steps[2], "m_boxes", "masks"});
  return finish(builder);
}

ModelFile dense_file(int64_t inputs, int64_t outputs) {
  GraphBuilder builder;
  std::vector<float> weights;
  for (int64_t row = 1; row <= outputs; ++row) {
    weights.insert(weights.end(), inputs, static_cast<float>(row));
  }
  const TensorId input = builder.add_input({.name = "features"}, {1, inputs}, {kFloat32});
  const TensorId sums =
      builder.add(format::FullyConnectedT{},
                  {input, builder.add_constant({outputs, inputs}, {kFloat32}, Bytes::of(weights))});
  const TensorId result = builder.add(format::UnaryT{.kind = format::UnaryKind::Abs}, {sums});
  builder.add_output({result, "sums"});
  return finish(builder);
}

ModelFile per_axis_file() {
  return dequantizing_file({2, 3}, {{0.5F, 0.25F, 3}, {0, 1, 2}, 1});
}

ModelFile many_scales_file(int64_t count) {
  return dequantizing_file({count}, {std::vector(count, kScale), std::vector(count, 0), 0});
}

ModelFile gather_file() {
  GraphBuilder builder;
  const TensorId data = builder.add_input({.name = "data"}, {4}, {kFloat32});
  const TensorId position = builder.add_input({.name = "position"}, {1}, {kInt32});
  builder.add_output({builder.add(format::GatherT{}, {data, position}), "element"});
  return finish(builder);
}

ModelFile stateful_file() {
  using format::CellActivation;
  GraphBuilder builder;
  const TensorId gates = builder.add_input({.name = "gates"}, {1, 1, 4}, {kFloat32});
  const TensorId weights =
      builder.add_constant({4, 1}, {kFloat32}, Bytes::of(std::vector<float>(4, 0.5F)));
  format::RecurrentT cell;
  cell.activations = {CellActivation::Logistic, CellActivation::Tanh, CellActivation::Tanh};
  cell.stateful = true;
  builder.add_output({builder.add(cell, {gates, weights}), "output"});
  return finish(builder);
}

ModelFile slow_file() {
  constexpr int64_t kSide = 512;
  constexpr int64_t kChannels = 16;
  constexpr int kWindow = 15;
  constexpr int kLayers = 24;
  GraphBuilder builder;
  TensorId image = builder.add_input({.name = "seed"}, {1, 1, 1, 1}, bytes());
  image = builder.add(format::BroadcastT{.shape = {1, kSide, kSide, kChannels}}, {image});
  const Shape shape{kChannels, kWindow, kWindow, kChannels};
  const TensorId weights =
      builder.add_constant(shape, {kInt8, Quantization::per_tensor(1e-4F, 0)},
                           Bytes::of(std::vector<int8_t>(shape.elements(), 1)));
  const int margin = kWindow / 2;
  const format::ConvolutionT layer{
      .stride = {1, 1}, .dilation = {1, 1}, .padding = {margin, margin, margin, margin}};
  for (int count = 0; count < kLayers; ++count) image = builder.add(layer, {image, weights});
  const format::ReduceT largest{.kind = format::ReduceKind::Maximum, .axes = {1, 2, 3}};
  builder.add_output({builder.add(largest, {image}), "result"});
  return finish(builder);
}

}  // namespace npu::test
