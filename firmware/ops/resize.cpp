// SPDX-License-Identifier: MIT
#include "firmware/kernels/resize.h"

#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "firmware/ops/coding.h"
#include "firmware/ops/ranking.h"
#include "firmware/ops/region.h"
#include "firmware/program/node.h"

namespace npu {
namespace {

using format::Coordinates;
using format::NearestRounding;
using Kind = format::ResizeKind;

std::vector<Shape> check(const Node& node) {
  const auto& resize = node.attributes<format::ResizeT>();
  const Tensor& input = node.input(0);
  require_rank(input, "the image", 4);
  require_same_encoding(input, node.output());
  require(resize.kind <= Kind::MAX && resize.coordinates <= Coordinates::MAX &&
              resize.nearest_rounding <= NearestRounding::MAX,
          Code::Unsupported, "the kind of resizing is unknown");
  if (resize.kind != Kind::Nearest && input.type != kFloat32) {
    require_narrow_quantized(input, "an integer image that is interpolated");
  }
  for (const float scale : {resize.height_scale, resize.width_scale}) {
    require(std::isfinite(scale) && scale >= 0, Code::InvalidModel, "the scale is {}", scale);
  }
  const Shape shape{input.shape[0], resize.size.height(), resize.size.width(), input.shape[3]};
  require(shape[1] >= 0 && shape[2] >= 0, Code::InvalidModel, "the size is {} x {}", shape[1],
          shape[2]);
  require(input.bytes() > 0 || shape.elements() == 0, Code::InvalidModel,
          "an empty image cannot be enlarged");
  return {shape};
}

// How the positions along one axis map to the input. TensorFlow Lite multiplies by a step and ONNX
// divides by a scale, and float32 shows the difference.
struct AxisMap {
  format::ResizeT resize;
  int64_t input;
  int64_t output;
  float given_scale;
  bool as_onnx;

  bool aligns_corners() const { return resize.coordinates == Coordinates::AlignCorners; }
  bool at_half_pixels() const {
    return resize.coordinates == Coordinates::HalfPixel ||
           (resize.coordinates == Coordinates::PytorchHalfPixel && output > 1);
  }

  float source_of(int64_t position) const {
    const auto x = static_cast<float>(position);
    const auto from = static_cast<float>(input);
    const auto to = static_cast<float>(output);
    if (aligns_corners()) {
      const float span = to - 1;
      if (span <= 0) return 0;
      return as_onnx ? x * (from - 1) / span : x * ((from - 1) / span);
    }
    const float half = at_half_pixels() ? 0.5F : 0;
    if (given_scale > 0) return (x + half) / given_scale - half;
    return (as_onnx ? (x + half) / (to / from) : (x + half) * (from / to)) - half;
  }

  int32_t inside(double position) const {
    return static_cast<int32_t>(std::clamp<int64_t>(truncate_to_int64(position), 0, input - 1));
  }

  Taps nearest(double source) const {
    switch (resize.nearest_rounding) {
      case NearestRounding::Floor:
        return {{inside(std::floor(source))}};
      case NearestRounding::Ceil:
        return {{inside(std::ceil(source))}};
      case NearestRounding::HalfDown:
        return {{inside(std::ceil(source - 0.5))}};
      default:
        return {{inside(std::floor(source + 0.5))}};
    }
  }

  Taps linear(float source) const {
    // Outside the image both taps are its edge. TensorFlow Lite still weighs them there.
    const float margin = as_onnx ? 0 : 1;
    source = std::fmin(std::fmax(source, -margin), static_cast<float>(input - 1) + margin);
    const int32_t first = inside(std::floor(source));
    const float fraction = source - static_cast<float>(first);
    return {{first, inside(std::ceil(source))}, {1 - fraction, fraction}};
  }

  Taps linear_in_fixed_point(int64_t position) const {
    const int64_t ends = aligns_corners() && output > 1 ? 1 : 0;
    const int64_t step = (kTapUnit * (input - ends) + (output - ends) / 2) / (output - ends);
    const int64_t source =
        std::clamp<int64_t>(position * step + (at_half_pixels() ? step / 2 - kTapUnit / 2 : 0), 0,
                            (input - 1) * kTapUnit);
    return {.positions = {static_cast<int32_t>(source / kTapUnit),
                          static_cast<int32_t>(divide_up(source, kTapUnit))},
            .fraction = static_cast<int32_t>(source % kTapUnit)};
  }

  // Keys's convolution kernel.
  Taps cubic(float source) const {
    const float a = resize.cubic_coefficient;
    Taps taps{};
    float total = 0;
    for (int tap = 0; tap < kMaxTaps; ++tap) {
      const double position = double{std::floor(source)} + tap - 1;
      const auto distance = static_cast<float>(std::abs(source - position));
      taps.positions[tap] = inside(position);
      if (resize.exclude_outside && taps.positions[tap] != position) continue;
      taps.weights[tap] = distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                                        : a * (((distance - 5) * distance + 8) * distance - 4);
      total += taps.weights[tap];
    }
    if (resize.exclude_outside) {
      for (float& weight : taps.weights) weight /= total;
    }
    return taps;
  }

  Taps taps_of(int64_t position, bool fixed_point) const {
    if (fixed_point) return linear_in_fixed_point(position);
    const float source = source_of(position);
    if (resize.kind == Kind::Nearest) return nearest(source);
    return resize.kind == Kind::Linear ? linear(source) : cubic(source);
  }
};

Place prepare_taps(Plan& plan, const AxisMap& map, bool fixed_point) {
  return plan.prepared(
      map.output * static_cast<int64_t>(sizeof(Taps)), {}, [=](auto, std::byte* memory) {
        for (int64_t position = 0; position < map.output; ++position) {
          reinterpret_cast<Taps*>(memory)[position] = map.taps_of(position, fixed_point);
        }
      });
}

using RowKernel = std::function<void(const ResizeRow&)>;

// kBytes is 0 where only `bytes` knows.
template <int64_t kBytes>
RowKernel pick_cells(int64_t bytes = kBytes) {
  return [bytes](const ResizeRow& row) {
    const int64_t size = kBytes == 0 ? bytes : kBytes;
    const auto* input = static_cast<const std::byte*>(row.inputs[0]);
    auto* output = static_cast<std::byte*>(row.output);
    for (const Taps& taps : std::span(row.columns, row.output_width)) {
      std::memcpy(output, input + taps.positions[0] * size, size);
      output += size;
    }
  };
}

RowKernel nearest_kernel(int64_t bytes) {
  switch (bytes) {
    case 1:
      return pick_cells<1>();
    case 4:
      return pick_cells<4>();
    case 8:
      return pick_cells<8>();
    case 16:
      return pick_cells<16>();
    case 32:
      return pick_cells<32>();
    case 64:
      return pick_cells<64>();
    default:
      return pick_cells<0>(bytes);
  }
}

void linear_int16(const ResizeRow& row, int lanes) {
  const auto between = [](int64_t first, int64_t second, const Taps& taps) {
    return first * kTapUnit + (second - first) * taps.fraction;
  };
  auto* output = static_cast<int16_t*>(row.output);
  for (const Taps& taps : std::span(row.columns, row.output_width)) {
    for (int lane = 0; lane < lanes; ++lane) {
      const auto along = [&](const void* line) {
        const int16_t* cells = static_cast<const int16_t*>(line) + lane;
        return between(cells[int64_t{taps.positions[0]} * lanes],
                       cells[int64_t{taps.positions[1]} * lanes], taps);
      };
      const int64_t sum = between(along(row.inputs[0]), along(row.inputs[1]), *row.vertical);
      *output++ = static_cast<int16_t>((sum + (1 << 19) - (sum < 0 ? 1 : 0)) >> 20);
    }
  }
}

// The workspace holds the float kernel's own, then the input rows, then the output row.
RowKernel through_reals(const Node& node, const Plan& plan) {
  return [kernel = kernels_for<ResizeKernels>(plan.isa()).floats, lanes = plan.block(),
          coding = coding_of(node.input(0), Storage::Blocked),
          reals = RealRows(plan.isa(), node.operation.rounding)](const ResizeRow& given) {
    ResizeRow row = given;
    const int64_t length = row.input_width * lanes;
    float* next = static_cast<float*>(row.workspace) + 2 * length;
    for (int tap = 0; tap < row.taps; ++tap, next += length) {
      reals.load(coding, static_cast<const std::byte*>(given.inputs[tap]), length, next);
      row.inputs[tap] = next;
    }
    row.output = next;
    kernel(row);
    reals.store(coding, next, row.output_width * lanes, static_cast<std::byte*>(given.output));
  };
}

RowKernel interpolating_kernel(const Node& node, const Plan& plan, bool as_reference) {
  const auto& kernels = kernels_for<ResizeKernels>(plan.isa());
  const DataType type = node.input(0).type;
  if (type == kFloat32) return kernels.floats;
  if (as_reference && type == kUInt8) return kernels.linear_uint8;
  if (as_reference && type == kInt8) return kernels.linear_int8;
  if (as_reference && type == kInt16) {
    return [lanes = plan.block()](const ResizeRow& row) { linear_int16(row, lanes); };
  }
  return through_reals(node, plan);
}

// Makes any row of the output. Rows count on through all images of all blocks.
class RowMaker {
 public:
  RowMaker(const Node& node, Plan& plan, Storage storage) {
    const auto& resize = node.attributes<format::ResizeT>();
    const DataType type = node.input(0).type;
    const bool nearest = resize.kind == Kind::Nearest;
    const bool as_onnx = node.operation.rounding == format::Rounding::Even;
    const bool as_reference = !as_onnx && resize.kind == Kind::Linear;
    const bool fixed_point = as_reference && (type == kInt8 || type == kInt16);
    const Region input = read_region(plan, node.program, node.input_id(0), storage);
    input_ = input.place;
    input_pitch_ = input.strides[1];
    input_height_ = input.extents[1];
    height_ = resize.size.height();
    form_ = {.taps = nearest ? 1 : (resize.kind == Kind::Linear ? 2 : kMaxTaps),
             .input_width = input.extents[2],
             .output_width = resize.size.width()};
    rows_ = prepare_taps(plan, {resize, input_height_, height_, resize.height_scale, as_onnx},
                         fixed_point);
    columns_ = prepare_taps(
        plan, {resize, form_.input_width, form_.output_width, resize.width_scale, as_onnx},
        fixed_point);
    kernel_ =
        nearest ? nearest_kernel(input.strides[2]) : interpolating_kernel(node, plan, as_reference);
    const int64_t cells = nearest ? 0 : (2 + kMaxTaps) * form_.input_width + form_.output_width;
    workspace_ = cells * plan.block() * static_cast<int64_t>(sizeof(float));
  }

  int64_t workspace() const { return workspace_; }
  double nanoseconds() const {
    return 10 + 1.5 * static_cast<double>(form_.input_width + form_.output_width);
  }

  void make(const Frame& frame, int64_t line, std::byte* output) const {
    ResizeRow row = form_;
    row.vertical = frame.at<Taps>(rows_) + line % height_;
    row.columns = frame.at<Taps>(columns_);
    for (int tap = 0; tap < row.taps; ++tap) {
      const int64_t source = line / height_ * input_height_ + row.vertical->positions[tap];
      row.inputs[tap] = frame.at(input_ + source * input_pitch_);
    }
    row.output = output;
    row.workspace = frame.workspace;
    kernel_(row);
  }

 private:
  Place input_;
  Place rows_;
  Place columns_;
  int64_t input_pitch_;
  int64_t input_height_;
  int64_t height_;
  int64_t workspace_;
  ResizeRow form_;
  RowKernel kernel_;
};

// A segmentation model enlarges its scores only to pick the best of each pixel. Searched a row at a
// time, they never leave the cache.
void lower_with_search(const Node& search_node, Plan& plan, const RowMaker& maker,
                       BlockSearch blocks) {
  const Region scores = region_of(plan, search_node.input(0), Storage::Blocked);
  const int64_t lines = scores.extents.product(0, 2);
  const int64_t width = scores.extents[2];
  const int64_t planes = scores.extents[3];
  const int64_t pitch = blocks.search.block_stride = scores.strides[1];
  plan.absorb(search_node.operation);
  const Place output = plan.write(search_node.output_id(), Storage::Dense);
  plan.add_step(share_out(
      lines, static_cast<double>(planes) * maker.nanoseconds(),
      [=](const Frame& frame, int64_t first, int64_t last) {
        std::byte* rows = frame.workspace + maker.workspace();
        for (int64_t line = first; line < last; ++line) {
          for (int64_t plane = 0; plane < planes; ++plane) {
            maker.make(frame, plane * lines + line, rows + plane * pitch);
          }
          blocks.kernel(blocks.search, rows,
                        frame.at(output + line * width * blocks.position_bytes()), width);
        }
      },
      maker.workspace() + planes * pitch));
}

void lower(const Node& node, Plan& plan) {
  const bool nearest = node.attributes<format::ResizeT>().kind == Kind::Nearest;
  const Storage storage = nearest ? plan.storage(node.input_id(0)) : Storage::Blocked;
  const RowMaker maker(node, plan, storage);
  if (const Operation* reader = plan.sole_reader(node.output_id());
      reader && storage == Storage::Blocked) {
    const Node next{node.program, *reader};
    if (const auto blocks = as_block_search(next, plan.isa())) {
      lower_with_search(next, plan, maker, *blocks);
      return;
    }
  }
  const Region output = write_region(plan, node.program, node.output_id(), storage);
  plan.add_step(share_out(
      output.bytes() / output.strides[1], maker.nanoseconds(),
      [maker, to = output.place, pitch = output.strides[1]](const Frame& frame, int64_t first,
                                                            int64_t last) {
        for (int64_t line = first; line < last; ++line)
          maker.make(frame, line, frame.at(to + line * pitch));
      },
      maker.workspace()));
}

const OperatorRegistration kResize(
    {.kind = format::Operator::Resize, .max_inputs = 1, .check = check, .lower = lower});

}  // namespace
}  // namespace npu
