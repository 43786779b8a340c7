// SPDX-License-Identifier: MIT

#include <cmath>

#include "base/arithmetic.h"
#include "firmware/kernels/lookup.h"
#include "firmware/ops/channel_mix.h"
#include "firmware/ops/coding.h"
#include "firmware/program/limits.h"
#include "firmware/program/node.h"

namespace npu {
namespace {

std::vector<Shape> check(const Node& node) {
  const int axis = node.attributes<format::ConcatenateT>().axis;
  const Tensor& output = node.output();
  require_axis(node.input(0), axis);
  Shape shape = node.input(0).shape;
  int64_t total = 0;
  for (size_t index = 0; index < node.operation.inputs.size(); ++index) {
    const Tensor& input = node.input(index);
    if (input.type.bits == 8 && input.quantization != output.quantization) {
      require_type(output, "the output", {input.type});
      require_one_scale(input, "an input");
      require_one_scale(output, "the output");
    } else {
      require_same_encoding(input, output);
    }
    require_rank(input, "each input", shape.rank());
    shape[axis] = input.shape[axis];
    if (input.shape != shape) {
      fail(Code::InvalidModel, "the shapes {} and {} differ outside axis {}",
           to_string(node.input(0).shape), to_string(input.shape), axis);
    }
    total = checked_add(total, input.shape[axis]);
  }
  shape[axis] = total;
  return {shape};
}

// The input's region, with the output's quantisation.
Region requantized(const Node& node, Plan& plan, size_t index, Storage storage) {
  const Region input = read_region(plan, node.program, node.input_id(index), storage);
  if (node.input(index).quantization == node.output().quantization) return input;
  const Coding from = coding_of(node.input(index), storage);
  const Coding to = coding_of(node.output(), storage);
  const bool even = node.operation.rounding == format::Rounding::Even;
  const Place table = plan.prepared(256, {}, [=](auto, std::byte* entries) {
    // TensorFlow Lite folds the input's zero point into an offset, in float32.
    const float ratio = from.scale * (1 / to.scale);
    const float offset = static_cast<float>(from.bias - from.zero_point) * ratio;
    for (int64_t held = from.lowest; held <= from.highest; ++held) {
      const float steps =
          even ? std::nearbyint(dequantize(held, from.scale, from.zero_point) / to.scale)
               : std::round(static_cast<float>(held - from.bias) * ratio + offset);
      int64_t value = truncate_to_int64(std::clamp(steps, -512.0F, 512.0F));
      store_offset_integers(to, &value, 1, entries + static_cast<uint8_t>(held));
    }
  });
  const Region result = temporary_like(plan, input);
  const auto look_up = kernels_for<LookupKernels>(plan.isa()).bytes;
  plan.add_step(share_out(input.bytes(), 0.05,
                          [=, source = input.place, destination = result.place](
                              const Frame& frame, int64_t first, int64_t last) {
                            look_up(frame.at<uint8_t>(table), frame.at<uint8_t>(source + first),
                                    frame.at<uint8_t>(destination + first), last - first);
                          }));
  return result;
}

void lower(const Node& node, Plan& plan) {
  const int axis = node.attributes<format::ConcatenateT>().axis;
  const bool joins_channels = axis == node.output().shape.rank() - 1;
  std::vector<size_t> parts;
  std::vector<int64_t> starts{0};
  int64_t blocked_bytes = 0;
  bool splits_blocks = false;
  for (size_t index = 0; index < node.operation.inputs.size(); ++index) {
    const Tensor& input = node.input(index);
    if (input.bytes() == 0) continue;
    splits_blocks |= joins_channels && starts.back() % plan.block() != 0;
    parts.push_back(index);
    starts.push_back(starts.back() + input.shape[axis]);
    if (plan.storage(node.input_id(index)) == Storage::Blocked) blocked_bytes += input.bytes();
  }
  const bool blocked = 2 * blocked_bytes >= node.output().bytes() &&
                       (!splits_blocks || can_mix_channels(node.output().type));
  const Storage storage = blocked ? Storage::Blocked : Storage::Dense;
  const Region output = write_region(plan, node.program, node.output_id(), storage);

  std::vector<Region> inputs;
  inputs.reserve(parts.size());
  for (const size_t index : parts) inputs.push_back(requantized(node, plan, index, storage));
  if (blocked && splits_blocks) {
    add_channel_mix(
        plan, {.inputs = inputs,
               .output = output,
               .channels = starts.back(),
               .origin = [starts](auto, int64_t channel) {
                 const auto part = std::upper_bound(starts.begin(), starts.end(), channel) - 1;
                 return ChannelOrigin{static_cast<int32_t>(part - starts.begin()), channel - *part};
               }});
    return;
  }
  int64_t start = 0;
  for (const Region& input : inputs) {
    add_copy(plan, input, output.sliced(axis, start, input.extents[axis]));
    start += input.extents[axis];
  }
}

const OperatorRegistration kConcatenate({.kind = format::Operator::Concatenate,
                                         .max_inputs = limits::kTensors,
                                         .check = check,
                                         .lower = lower});

}  // namespace
}  // namespace npu
