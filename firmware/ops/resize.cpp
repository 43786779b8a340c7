// SPDX-License-Identifier: MIT
#include "firmware/kernels/resize.h"

#include <algorithm>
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

  std::span<const Taps> all_columns(const Frame& frame) const {
    return {frame.at<Taps>(columns_), static_cast<size_t>(form_.output_width)};
  }

  int64_t source_line(const Frame& frame, int64_t line, int tap) const {
    return line / height_ * input_height_ + frame.at<Taps>(rows_)[line % height_].positions[tap];
  }

  void make(const Frame& frame, int64_t line, std::span<const Taps> columns,
            std::byte* output) const {
    ResizeRow row = form_;
    row.vertical = frame.at<Taps>(rows_) + line % height_;
    row.columns = columns.data();
    row.output_width = std::ssize(columns);
    for (int tap = 0; tap < row.taps; ++tap) {
      row.inputs[tap] = frame.at(input_ + source_line(frame, line, tap) * input_pitch_);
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

constexpr int32_t kContested = -1;

// For each input pixel, the channel that is ahead of all others by two steps or more, or
// kContested. Between pixels that have the same leader, no rounding can make another win.
Place find_leaders(const Node& node, Plan& plan, const ChannelSearch& search) {
  const Region scores = read_region(plan, node.program, node.input_id(0), Storage::Blocked);
  const int64_t pixels = scores.extents.product(0, 3);
  const Place leaders = plan.temporary(pixels * int64_t{sizeof(int32_t)});
  plan.add_step(share_out(
      pixels, search.channels,
      [=, lanes = plan.block()](const Frame& frame, int64_t first, int64_t last) {
        for (int64_t pixel = first; pixel < last; ++pixel) {
          const uint8_t* cell = frame.at<uint8_t>(scores.place) + pixel * lanes;
          int32_t best = -2;
          int32_t second = -2;
          int32_t leader = 0;
          for (int32_t start = 0; start < search.channels; start += lanes) {
            for (int lane = 0; lane < std::min(lanes, search.channels - start); ++lane) {
              const int32_t score = cell[start * pixels + lane] ^ (search.smallest ? 0xff : 0);
              leader = score > best ? start + lane : leader;
              second = std::max(second, std::min(score, best));
              best = std::max(best, score);
            }
          }
          frame.at<int32_t>(leaders)[pixel] = best - second >= 2 ? leader : kContested;
        }
      }));
  return leaders;
}

// For each output column, the next that lies between other input columns.
Place find_runs(Plan& plan, const RowMaker& maker, int64_t width) {
  const Place place = plan.temporary(width * int64_t{sizeof(int32_t)});
  plan.add_step(
      {.nanoseconds = static_cast<double>(width), .run = [=](const Frame& frame, int64_t, int64_t) {
         const std::span columns = maker.all_columns(frame);
         auto* ends = frame.at<int32_t>(place);
         for (auto next = static_cast<int32_t>(width); next > 0; --next) {
           const int32_t* own = columns[next - 1].positions;
           const bool goes_on = next < width && std::equal(own, own + 2, columns[next].positions);
           ends[next - 1] = goes_on ? ends[next] : next;
         }
       }});
  return place;
}

// A segmentation model enlarges its scores only to pick the best of each pixel. Searched a row at a
// time, they never leave the cache, and those of a pixel with a clear leader are not computed.
template <class Position>
class Segmenter {
 public:
  Segmenter(const Node& node, const Node& search_node, Plan& plan, RowMaker maker,
            BlockSearch blocks)
      : maker_(std::move(maker)), blocks_(blocks), input_width_(node.input(0).shape[2]) {
    const Region scores = region_of(plan, node.output(), Storage::Blocked);
    lines_ = scores.extents.product(0, 2);
    width_ = scores.extents[2];
    planes_ = scores.extents[3];
    blocks_.search.block_stride = round_up(scores.strides[1], kBufferAlignment);
    if (node.output().type.bits == 8 && node.operation.rounding != format::Rounding::Even &&
        node.attributes<format::ResizeT>().kind == Kind::Linear && width_ >= 4 * input_width_) {
      leaders_ = find_leaders(node, plan, blocks.search);
      run_ends_ = find_runs(plan, maker_, width_);
    }
    output_ = plan.write(search_node.output_id(), Storage::Dense);
  }

  void add_step(Plan& plan) const {
    plan.add_step(share_out(
        lines_, static_cast<double>(planes_) * maker_.nanoseconds(),
        [*this](const Frame& frame, int64_t first, int64_t last) {
          for (int64_t line = first; line < last; ++line) segment(frame, line);
        },
        lists_offset() + width_ * int64_t{sizeof(Position) + sizeof(Taps)}));
  }

 private:
  // The workspace holds the maker's own, a row of each plane, then two lists by contested column.
  int64_t lists_offset() const {
    return maker_.workspace() + planes_ * blocks_.search.block_stride;
  }

  void search(const Frame& frame, int64_t line, std::span<const Taps> columns,
              Position* found) const {
    std::byte* rows = frame.workspace + maker_.workspace();
    for (int64_t plane = 0; plane < planes_; ++plane) {
      maker_.make(frame, plane * lines_ + line, columns,
                  rows + plane * blocks_.search.block_stride);
    }
    blocks_.kernel(blocks_.search, rows, reinterpret_cast<std::byte*>(found), std::ssize(columns));
  }

  void segment(const Frame& frame, int64_t line) const {
    Position* output = frame.at<Position>(output_) + line * width_;
    const std::span columns = maker_.all_columns(frame);
    if (!leaders_) return search(frame, line, columns, output);
    const int32_t* above =
        frame.at<int32_t>(leaders_) + maker_.source_line(frame, line, 0) * input_width_;
    const int32_t* below =
        frame.at<int32_t>(leaders_) + maker_.source_line(frame, line, 1) * input_width_;
    auto* found = reinterpret_cast<Position*>(frame.workspace + lists_offset());
    auto* contested = reinterpret_cast<Taps*>(found + width_);
    const auto each_run = [&, ends = frame.at<int32_t>(run_ends_)](auto visit) {
      for (int32_t start = 0; std::cmp_less(start, columns.size()); start = ends[start]) {
        const int32_t left = columns[start].positions[0];
        const int32_t right = columns[start].positions[1];
        const int32_t leader = above[left];
        const bool alike =
            leader == above[right] && leader == below[left] && leader == below[right];
        visit(start, ends[start] - start, alike ? leader : kContested);
      }
    };
    Taps* end = contested;
    each_run([&](int32_t start, int32_t count, int32_t leader) {
      if (leader == kContested) end = std::copy_n(&columns[start], count, end);
    });
    if (end != contested) search(frame, line, {contested, end}, found);
    each_run([&](int32_t start, int32_t count, int32_t leader) {
      if (leader == kContested) {
        std::copy_n(std::exchange(found, found + count), count, output + start);
      } else {
        std::fill_n(output + start, count, leader);
      }
    });
  }

  RowMaker maker_;
  BlockSearch blocks_;
  int64_t input_width_;
  int64_t lines_;
  int64_t width_;
  int64_t planes_;
  Place leaders_;
  Place run_ends_;
  Place output_;
};

void lower(const Node& node, Plan& plan) {
  const bool nearest = node.attributes<format::ResizeT>().kind == Kind::Nearest;
  const Storage storage = nearest ? plan.storage(node.input_id(0)) : Storage::Blocked;
  const RowMaker maker(node, plan, storage);
  if (const Operation* reader = plan.sole_reader(node.output_id());
      reader && storage == Storage::Blocked) {
    const Node next{node.program, *reader};
    if (const auto blocks = as_block_search(next, plan.isa())) {
      plan.absorb(*reader);
      blocks->search.wide_positions
          ? Segmenter<int64_t>(node, next, plan, maker, *blocks).add_step(plan)
          : Segmenter<int32_t>(node, next, plan, maker, *blocks).add_step(plan);
      return;
    }
  }
  const Region output = write_region(plan, node.program, node.output_id(), storage);
  plan.add_step(share_out(
      output.bytes() / output.strides[1], maker.nanoseconds(),
      [maker, to = output.place, pitch = output.strides[1]](const Frame& frame, int64_t first,
                                                            int64_t last) {
        for (int64_t line = first; line < last; ++line)
          maker.make(frame, line, maker.all_columns(frame), frame.at(to + line * pitch));
      },
      maker.workspace()));
}

const OperatorRegistration kResize(
    {.kind = format::Operator::Resize, .max_inputs = 1, .check = check, .lower = lower});

}  // namespace
}  // namespace npu
