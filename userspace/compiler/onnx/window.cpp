// SPDX-License-Identifier: MIT
// Convolutions and pools. Each is put between transposes to and from [N,H,W,C], which a pass
// cancels; one spatial axis is the width of an image of one row.
#include <algorithm>

#include "base/arithmetic.h"
#include "userspace/compiler/onnx/call.h"
#include "userspace/compiler/onnx/quantization.h"

namespace npu::onnx {
namespace {

using format::Border;
using format::Pair;

// Keeps sums of paddings and products with strides from overflowing.
constexpr int64_t kLargestAmount = 1 << 24;

enum class AutoPad { Explicit, SameUpper, SameLower, Valid };

int spatial_axes(const Call& call) {
  const int axes = call.shape().rank() - 2;
  require(axes == 1 || axes == 2, Code::Unsupported,
          "there must be 1 or 2 spatial axes, but there are {}", axes);
  return axes;
}

// Images and weights alike.
TensorId to_image(Call& call, TensorId tensor) {
  require_rank(call.builder.tensor(tensor), "each operand", spatial_axes(call) + 2);
  tensor = call.move_axis(tensor, 1, -1);
  const Shape shape = call.builder.shape(tensor);
  return shape.rank() == 4 ? tensor
                           : call.builder.reshape(tensor, {shape[0], 1, shape[1], shape[2]});
}

TensorId from_image(Call& call, TensorId image) {
  if (spatial_axes(call) == 1) {
    image = call.builder.reshape(image, without_axes(call.builder.shape(image), {1}));
  }
  return call.move_axis(image, -1, 1);
}

// An attribute with `sets` values for each spatial axis, as if there were two axes.
std::vector<int32_t> per_axis(const Call& call, std::string_view name, int32_t absent,
                              size_t sets) {
  const size_t axes = spatial_axes(call);
  const Integers& given = call.attribute(name).integers;
  require(given.empty() || given.size() == sets * axes, Code::InvalidModel,
          "'{}' must have {} values, but has {}", name, sets * axes, given.size());
  std::vector<int32_t> values(2 * sets, absent);
  for (size_t index = 0; index < given.size(); ++index) {
    require(given[index] >= absent && given[index] <= kLargestAmount, Code::InvalidModel,
            "'{}' must be {} to {}, but has {}", name, absent, kLargestAmount, given[index]);
    values[axes == 2 ? index : 2 * index + 1] = given[index];
  }
  return values;
}

Pair pair_of(const Call& call, std::string_view name, int32_t absent = 1) {
  const std::vector<int32_t> values = per_axis(call, name, absent, 1);
  return {values[0], values[1]};
}

int64_t reach(int64_t window, int64_t dilation) {
  return (window - 1) * dilation + 1;
}

struct Sweep {
  Sweep(const Call& call, const Shape& image, Pair taps)
      : window(taps),
        stride(pair_of(call, "strides")),
        dilation(pair_of(call, "dilations")),
        mode(static_cast<AutoPad>(
            call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}))) {
    if (is_same()) {
      padding = same_padding(image, window, stride, dilation, mode == AutoPad::SameLower);
    } else if (mode == AutoPad::Explicit) {
      const std::vector<int32_t> pads = per_axis(call, "pads", 0, 2);
      padding = {pads[0], pads[1], pads[2], pads[3]};
    }
  }

  bool is_same() const { return mode == AutoPad::SameUpper || mode == AutoPad::SameLower; }

  Pair window;
  Pair stride;
  Pair dilation;
  AutoPad mode;
  Border padding;
};

int32_t groups_of(const Call& call) {
  const int64_t groups = call.integer("group", 1);
  require(groups > 0 && groups <= kLargestAmount, Code::InvalidModel,
          "the groups must be 1 to {}, but are {}", kLargestAmount, groups);
  return groups;
}

Sweep sweep_of(const Call& call, TensorId image, TensorId weights) {
  const Shape kernel = call.builder.shape(weights);
  return {call, call.builder.shape(image), Pair(kernel[1], kernel[2])};
}

format::ConvolutionT convolution_of(const Call& call, const Sweep& sweep) {
  return {.stride = sweep.stride,
          .dilation = sweep.dilation,
          .padding = sweep.padding,
          .groups = groups_of(call)};
}

void import_convolution(Call& call) {
  spatial_axes(call);
  call.inputs.resize(3);
  const Operands operands(call, 0, call.shape(1)[0], call.inputs[2]);
  const TensorId image = to_image(call, operands.input);
  const TensorId weights = operands.labelled(call.builder, to_image(call, operands.weights));
  const TensorId result = call.builder.add(convolution_of(call, sweep_of(call, image, weights)),
                                           {image, weights, operands.bias}, operands.output, kEven);
  call.give(from_image(call, operands.finished(call, result)));
}

void import_integer_convolution(Call& call) {
  GraphBuilder& builder = call.builder;
  call.inputs.resize(4);
  IntegerOperand image(call, to_image(call, call.plain(0)), call.inputs[2]);
  IntegerOperand weights(call, to_image(call, call.plain(1)), call.inputs[3], 0);
  const Sweep sweep = sweep_of(call, image.tensor, weights.tensor);
  format::ConvolutionT convolution = convolution_of(call, sweep);
  weights.ones = builder.shape(weights.tensor);
  image.ones = {1, reach(sweep.window.height(), sweep.dilation.height()),
                reach(sweep.window.width(), sweep.dilation.width()), call.shape()[1]};
  if (image.zero_point != kAbsent) {
    // A convolution can only pad with a zero point that is known beforehand.
    const Border padding = std::exchange(convolution.padding, {});
    const TensorId value = relabel(builder, image.zero_point, Quantization::per_tensor(1, 0));
    if ((padding.top() | padding.left() | padding.bottom() | padding.right()) != 0) {
      image.tensor = builder.add(format::PadT{.before = {0, padding.top(), padding.left(), 0},
                                              .after = {0, padding.bottom(), padding.right(), 0}},
                                 {image.tensor, value});
    }
  }
  const TensorId sums = integer_sums(call, image, weights, [&](TensorId left, TensorId right) {
    return builder.add(convolution, {left, right}, {kInt32}, kEven);
  });
  call.give(from_image(call, sums));
}

// From [C,KH,KW,O/groups] to [O,KH,KW,C/groups].
TensorId exchange_channels(GraphBuilder& builder, TensorId weights, int64_t groups) {
  const Shape shape = builder.shape(weights);
  weights = builder.reshape(weights, {groups, shape[0] / groups, shape[1], shape[2], shape[3]});
  return builder.reshape(builder.transpose(weights, {0, 4, 2, 3, 1}),
                         {groups * shape[3], shape[1], shape[2], shape[0] / groups});
}

void import_transposed_convolution(Call& call) {
  GraphBuilder& builder = call.builder;
  const size_t axes = spatial_axes(call);
  const int32_t groups = groups_of(call);
  call.inputs.resize(3);
  require(groups <= call.shape(1)[0], Code::InvalidModel, "there are more groups than channels");
  const Operands operands(call, 1, call.shape(1)[1] * groups, call.inputs[2]);
  const TensorId image = to_image(call, operands.input);
  const TensorId weights = operands.labelled(
      builder, exchange_channels(builder, to_image(call, operands.weights), groups));

  const Sweep sweep = sweep_of(call, image, weights);
  const Pair extra = pair_of(call, "output_padding", 0);
  const Integers& asked = call.attribute("output_shape").integers;
  // Returns how much to crop at the start, and the extent after cropping.
  const auto along = [&](size_t axis, int32_t (Pair::*of)() const, int64_t before, int64_t after) {
    const int64_t extent = builder.shape(image)[1 + axis];
    const int64_t whole = (extent - 1) * (sweep.stride.*of)() + (extra.*of)() +
                          reach((sweep.window.*of)(), (sweep.dilation.*of)());
    int64_t size = sweep.is_same() ? extent * (sweep.stride.*of)() : whole - before - after;
    const bool is_asked = asked.size() >= axes && axis + axes >= 2;
    if (is_asked) size = asked[asked.size() - 2 + axis];
    require(size > 0 && std::max(size, whole) <= kLargestAmount, Code::InvalidModel,
            "an output extent must be 1 to {}, but is {} of {}", kLargestAmount, size, whole);
    if (is_asked || sweep.is_same()) {
      before = (std::max<int64_t>(whole - size, 0) + (sweep.mode != AutoPad::SameUpper)) / 2;
    }
    return std::pair<int32_t, int32_t>(before, size);
  };
  const auto [top, height] = along(0, &Pair::height, sweep.padding.top(), sweep.padding.bottom());
  const auto [left, width] = along(1, &Pair::width, sweep.padding.left(), sweep.padding.right());
  const TensorId result = transposed_convolution(
      builder, {sweep.stride, sweep.dilation, {top, left}, {height, width}, groups}, image, weights,
      operands.bias, operands.output, kEven);
  call.give(from_image(call, operands.finished(call, result)));
}

// The padding after an axis that lets a last, partial window in, if it starts before that padding.
int32_t padding_for_ceiling(int64_t extent, int64_t span, int64_t stride, int64_t before,
                            int64_t after) {
  const int64_t room = before + extent + after - span;
  int64_t last = room > 0 ? divide_up(room, stride) : room / stride;
  if (last * stride >= before + extent) --last;
  return std::clamp<int64_t>(last * stride + span - before - extent, 0, kLargestAmount);
}

format::PoolT pool_of(const Call& call, TensorId image, format::PoolKind kind) {
  require(call.has("kernel_shape"), Code::InvalidModel, "the attribute 'kernel_shape' is missing");
  const Shape shape = call.builder.shape(image);
  const Sweep sweep(call, shape, pair_of(call, "kernel_shape"));
  const auto& [window, stride, dilation, mode, padding] = sweep;
  format::PoolT pool{
      .kind = kind, .window = window, .stride = stride, .dilation = dilation, .padding = padding};
  if (call.flag("count_include_pad")) pool.counted_padding = padding;
  if (call.flag("ceil_mode")) {
    pool.padding = {padding.top(), padding.left(),
                    padding_for_ceiling(shape[1], reach(window.height(), dilation.height()),
                                        stride.height(), padding.top(), padding.bottom()),
                    padding_for_ceiling(shape[2], reach(window.width(), dilation.width()),
                                        stride.width(), padding.left(), padding.right())};
  }
  return pool;
}

// For each window, the positions in a plane that it covers, padding replaced by a neighbour.
Integers window_positions(GraphBuilder& builder, const format::PoolT& pool, const Shape& image,
                          const Shape& pooled) {
  const int64_t columns = pool.window.width();
  const int64_t taps = pool.window.height() * columns;
  Integers positions(builder.count_list(checked_multiply(pooled.product(1, 3), taps)));
  const auto inside = [](int64_t start, int64_t tap, int64_t dilation, int64_t extent) {
    const int64_t first = start < 0 ? divide_up(-start, dilation) : 0;
    tap = std::max(first, std::min(tap, (extent - 1 - start) / dilation));
    return std::clamp<int64_t>(start + tap * dilation, 0, extent - 1);
  };
  for (int64_t index = 0; index < std::ssize(positions); ++index) {
    const int64_t top = index / taps / pooled[2] * pool.stride.height() - pool.padding.top();
    const int64_t left = index / taps % pooled[2] * pool.stride.width() - pool.padding.left();
    positions[index] =
        inside(top, index % taps / columns, pool.dilation.height(), image[1]) * image[2] +
        inside(left, index % columns, pool.dilation.width(), image[2]);
  }
  return positions;
}

// Where in the flattened input each maximum lies.
TensorId maximum_indices(Call& call, const format::PoolT& pool, const Shape& image,
                         const Shape& pooled) {
  GraphBuilder& builder = call.builder;
  const int64_t planes = image[0] * image[3];
  const int64_t windows = pooled.product(1, 3);
  const int64_t taps = int64_t{pool.window.height()} * pool.window.width();
  Integers positions = window_positions(builder, pool, image, pooled);
  TensorId candidates =
      call.gather(builder.reshape(call.plain(), {planes, image.product(1, 3)}), 1, positions);
  candidates = builder.reshape(candidates, {planes, windows, taps});
  const TensorId best = builder.add(format::ArgExtremeT{.axis = 2}, {candidates}, {kInt64});

  if (call.flag("storage_order")) {
    for (int64_t& position : positions)
      position = position % image[2] * image[1] + position / image[2];
  }
  const auto plus_multiples = [&](TensorId tensor, int axis, int64_t count, int64_t step) {
    Integers values(builder.count_list(count));
    for (int64_t index = 0; index < count; ++index) values[index] = index * step;
    const TensorId offsets = add_integers(builder, {count}, {kInt64}, values);
    return call.binary(BinaryKind::Add, tensor, call.along(offsets, axis, 3));
  };
  const TensorId table = add_integers(builder, {windows * taps}, {kInt64}, positions);
  const TensorId in_plane =
      builder.add(format::GatherT{}, {table, plus_multiples(best, 1, windows, taps)});
  return plus_multiples(in_plane, 0, planes, image.product(1, 3));
}

void import_max_pool(Call& call) {
  GraphBuilder& builder = call.builder;
  const TensorId image = to_image(call, call.stored());
  const format::PoolT pool = pool_of(call, image, format::PoolKind::Maximum);
  const TensorId pooled = builder.add(pool, {image}, builder.encoding(image), kEven);
  const TensorId result = from_image(call, pooled);
  call.give(result);
  if (!call.wants(1)) return;
  const TensorId indices = maximum_indices(call, pool, builder.shape(image), builder.shape(pooled));
  call.give(builder.reshape(indices, builder.shape(result)), 1);
}

void import_average_pool(Call& call) {
  std::optional<Encoding> target = call.is_quantized(0) ? call.target() : std::nullopt;
  if (target && target->type != call.builder.tensor(call.stored()).type) target.reset();
  const TensorId image = to_image(call, target ? call.stored() : call.reals());
  const TensorId pooled = call.builder.add(pool_of(call, image, format::PoolKind::Average), {image},
                                           target.value_or(Encoding{kFloat32}), kEven);
  call.give(from_image(call, pooled));
}

constexpr OperatorImporter kOperators[] = {
    {"AveragePool", import_average_pool},
    {"Conv", import_convolution},
    {"ConvInteger", import_integer_convolution},
    {"ConvTranspose", import_transposed_convolution},
    {"MaxPool", import_max_pool},
};

}  // namespace

std::span<const OperatorImporter> window_operators() {
  return kOperators;
}

}  // namespace npu::onnx
