// SPDX-License-Identifier: MIT
// The device resizes images in the usual ways. For the rest (cropping, antialiasing, other
// coordinates) each axis is a Gather or a product with a matrix of weights worked out here.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "userspace/compiler/onnx/call.h"

namespace npu::onnx {
namespace {

using format::NearestRounding;
using format::ResizeKind;

// The first four are format::Coordinates, in another order.
enum class Mapping {
  HalfPixel,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  Symmetric,
  Crop,
  Centre
};

struct Axis {
  int index;
  int64_t from;
  int64_t to;
  float scale = 1;
  // The part of the input to take, as fractions.
  double start = 0;
  double end = 1;
};

class Resizer {
 public:
  explicit Resizer(Call& call) : call_(call), legacy_(call.graph.opset < 11) {
    constexpr ResizeKind kKinds[] = {ResizeKind::Nearest, ResizeKind::Linear, ResizeKind::Linear,
                                     ResizeKind::Cubic};
    constexpr NearestRounding kRoundings[] = {NearestRounding::HalfDown, NearestRounding::HalfUp,
                                              NearestRounding::Floor, NearestRounding::Ceil};
    kind_ = kKinds[call.choice("mode", {"nearest", "linear", "bilinear", "cubic"})];
    rounding_ = kRoundings[call.choice(
        "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})];
    mapping_ = static_cast<Mapping>(
        call.choice("coordinate_transformation_mode",
                    {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric",
                     "half_pixel_symmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"}));
    if (legacy_) mapping_ = Mapping::Asymmetric;
    if (mapping_ == Mapping::Centre && kind_ == ResizeKind::Nearest &&
        rounding_ == NearestRounding::Floor) {
      mapping_ = Mapping::HalfPixel;
      rounding_ = NearestRounding::HalfUp;
    }
    antialias_ = call.flag("antialias") && kind_ != ResizeKind::Nearest;
    read_axes();
  }

  TensorId resize() {
    std::vector<Axis> changed = axes_;
    std::erase_if(changed, [](const Axis& axis) {
      return axis.from == axis.to && axis.scale == 1 && axis.start == 0 && axis.end == 1;
    });
    if (changed.empty()) return call_.stored();
    if (mapping_ > Mapping::Asymmetric || antialias_) return by_tables(changed);

    TensorId tensor = keeps_encoding() ? call_.stored() : call_.plain();
    // The old operators round up where they shrink, and down where they enlarge.
    const auto shrinks = [](const Axis& axis) { return axis.scale < 1; };
    const bool rounds_alike = !legacy_ || kind_ != ResizeKind::Nearest ||
                              shrinks(changed.front()) == shrinks(changed.back());
    const bool is_image = axes_.size() == 4 && rounds_alike;
    if (is_image && changed.front().index >= 2) {
      return call_.move_axis(on_device(call_.move_axis(tensor, 1, 3), axes_[2], axes_[3]), 3, 1);
    }
    if (is_image && changed.front().index >= 1 && changed.back().index <= 2) {
      return on_device(tensor, axes_[1], axes_[2]);
    }
    // One axis at a time, which would round a quantised value more than once.
    if (kind_ != ResizeKind::Nearest && call_.input(0).is_float()) tensor = call_.plain();
    Shape shape = call_.shape();
    for (const Axis& axis : changed) {
      tensor = call_.builder.reshape(tensor, {shape.product(0, axis.index), 1, axis.from,
                                              shape.product(axis.index + 1, shape.rank())});
      shape[axis.index] = axis.to;
      tensor = call_.builder.reshape(on_device(tensor, {0, 1, 1}, axis), shape);
    }
    return tensor;
  }

 private:
  // A quantised value can be interpolated as it is if the result will be quantised alike.
  bool keeps_encoding() {
    if (kind_ == ResizeKind::Nearest || !call_.input(0).is_float()) return true;
    const std::optional<Encoding> target = call_.is_quantized(0) ? call_.target() : std::nullopt;
    const Tensor& held = call_.builder.tensor(call_.input(0).tensor);
    return target && target->type == held.type && target->quantization == held.quantization;
  }

  bool has_values(size_t index) const {
    return call_.has_input(index) && call_.shape(index).elements() > 0;
  }

  void read_axes() {
    const Shape shape = call_.shape();
    for (int axis = 0; axis < shape.rank(); ++axis)
      axes_.push_back({axis, shape[axis], shape[axis]});
    require(shape.elements() > 0, Code::Unsupported, "the input must not be empty");
    const std::vector<int32_t> listed =
        call_.has("axes") ? resolve_axes(call_.attribute("axes").integers, shape.rank())
                          : axis_range(0, shape.rank());
    const auto require_count = [&](size_t count, size_t each) {
      require(count == each * listed.size(), Code::InvalidModel,
              "there are {} scales, sizes or bounds for {} axes", count, listed.size());
    };
    if (has_values(3)) {
      const Integers sizes = call_.integers(3);
      require_count(sizes.size(), 1);
      take_sizes(listed, sizes);
    } else {
      const std::vector<float> scales =
          call_.has("scales") ? call_.attribute("scales").numbers : call_.numbers(legacy_ ? 1 : 2);
      require_count(scales.size(), 1);
      for (size_t index = 0; index < listed.size(); ++index) {
        Axis& axis = axes_[listed[index]];
        set_size(axis, scales[index], std::floor(scales[index] * static_cast<float>(axis.from)));
      }
    }
    if (mapping_ != Mapping::Crop) return;
    const std::vector<float> bounds = call_.numbers(1);
    require_count(bounds.size(), 2);
    for (size_t index = 0; index < listed.size(); ++index) {
      axes_[listed[index]].start = bounds[index];
      axes_[listed[index]].end = bounds[index + listed.size()];
    }
  }

  static void set_size(Axis& axis, float scale, double size) {
    require(size >= 1 && size <= INT32_MAX, Code::InvalidModel,
            "an output extent must be 1 to {}, but is {}", INT32_MAX, size);
    axis.scale = scale;
    axis.to = size;
  }

  void take_sizes(const std::vector<int32_t>& listed, const Integers& sizes) {
    const size_t policy =
        call_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    std::vector<float> scales;
    for (size_t index = 0; index < listed.size(); ++index) {
      Axis& axis = axes_[listed[index]];
      set_size(axis, static_cast<float>(sizes[index]) / axis.from, sizes[index]);
      scales.push_back(axis.scale);
    }
    if (policy == 0 || listed.empty()) return;
    const auto [smallest, largest] = std::minmax_element(scales.begin(), scales.end());
    const float scale = policy == 1 ? *smallest : *largest;
    for (const int32_t index : listed) {
      set_size(axes_[index], scale, std::round(scale * axes_[index].from));
    }
  }

  TensorId on_device(TensorId image, const Axis& rows, const Axis& columns) {
    using enum format::Coordinates;
    constexpr format::Coordinates kCoordinates[] = {HalfPixel, PytorchHalfPixel, AlignCorners,
                                                    Asymmetric};
    const bool by_sizes = mapping_ == Mapping::AlignCorners;
    const bool shrinks = rows.scale < 1 || columns.scale < 1;
    const NearestRounding old_rounding = shrinks ? NearestRounding::Ceil : NearestRounding::Floor;
    const format::ResizeT resize{.kind = kind_,
                                 .size = format::Pair(rows.to, columns.to),
                                 .coordinates = kCoordinates[static_cast<int>(mapping_)],
                                 .nearest_rounding = legacy_ ? old_rounding : rounding_,
                                 .height_scale = by_sizes ? 0 : rows.scale,
                                 .width_scale = by_sizes ? 0 : columns.scale,
                                 .cubic_coefficient = call_.number("cubic_coeff_a", -0.75F),
                                 .exclude_outside = call_.flag("exclude_outside")};
    return call_.builder.add(resize, {image}, call_.builder.encoding(image), kEven);
  }

  double source_of(const Axis& axis, int64_t output) const {
    const double position = output;
    const double scale = axis.scale;
    const double last = axis.from - 1;
    const double half_pixel = (position + 0.5) / scale - 0.5;
    switch (mapping_) {
      case Mapping::HalfPixel:
        return half_pixel;
      case Mapping::PytorchHalfPixel:
        return axis.to > 1 ? half_pixel : 0;
      case Mapping::AlignCorners:
        return axis.to > 1 ? position * last / (axis.to - 1) : 0;
      case Mapping::Asymmetric:
        return position / scale;
      case Mapping::Symmetric:
        return half_pixel + (axis.from - axis.to / scale) / 2;
      case Mapping::Crop:
        if (axis.to == 1) return (axis.start + axis.end) / 2 * last;
        return axis.start * last + position * (axis.end - axis.start) * last / (axis.to - 1);
      default:
        return half_pixel + 0.5;
    }
  }

  bool is_outside(const Axis& axis, double source) const {
    return mapping_ == Mapping::Crop && !(source >= 0 && source <= axis.from - 1);
  }

  int64_t nearest(const Axis& axis, double source) const {
    if (is_outside(axis, source)) return 0;
    if (rounding_ == NearestRounding::HalfDown) source -= 0.5;
    if (rounding_ == NearestRounding::HalfUp) source += 0.5;
    const bool up = rounding_ == NearestRounding::HalfDown || rounding_ == NearestRounding::Ceil;
    return std::clamp<double>(up ? std::ceil(source) : std::floor(source), 0, axis.from - 1);
  }

  // A triangle, or Keys' cubic with the coefficient `a`.
  double kernel(double distance, double a) const {
    if (kind_ == ResizeKind::Linear) return std::max(1 - distance, 0.0);
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? ((distance - 5) * distance + 8) * distance * a - 4 * a : 0;
  }

  // [to, from]
  TensorId weights_of(const Axis& axis) {
    const double stretch = antialias_ ? std::min(axis.scale, 1.0F) : 1;
    const double support = (kind_ == ResizeKind::Linear ? 1 : 2) / stretch;
    const double coefficient = call_.number("cubic_coeff_a", -0.75F);
    const bool excludes = call_.flag("exclude_outside");
    std::vector<float> weights(call_.builder.count_list(checked_multiply(axis.to, axis.from)));
    for (int64_t output = 0; output < axis.to; ++output) {
      const double source = source_of(axis, output);
      if (is_outside(axis, source)) continue;
      const std::span row = std::span(weights).subspan(output * axis.from, axis.from);
      double total = 0;
      for (int64_t tap = std::ceil(source - support); tap <= source + support; ++tap) {
        const int64_t inside = std::clamp<int64_t>(tap, 0, axis.from - 1);
        if (excludes && inside != tap) continue;
        const double weight = kernel(std::abs(tap - source) * stretch, coefficient);
        row[inside] += weight;
        total += weight;
      }
      for (float& weight : row) weight /= total;
    }
    return add_floats(call_.builder, {axis.to, axis.from}, std::move(weights));
  }

  TensorId along_by_table(TensorId tensor, const Axis& axis) {
    if (kind_ != ResizeKind::Nearest) {
      const TensorId rows = call_.move_axis(tensor, axis.index, -1);
      return call_.move_axis(call_.builder.add(format::FullyConnectedT{}, {rows, weights_of(axis)}),
                             -1, axis.index);
    }
    Integers sources(call_.builder.count_list(axis.to));
    for (int64_t output = 0; output < axis.to; ++output) {
      sources[output] = nearest(axis, source_of(axis, output));
    }
    return call_.gather(tensor, axis.index, sources);
  }

  TensorId extrapolated(TensorId tensor, const Axis& axis) {
    Integers outside(axis.to);
    for (int64_t output = 0; output < axis.to; ++output) {
      outside[output] = is_outside(axis, source_of(axis, output));
    }
    if (std::count(outside.begin(), outside.end(), 1) == 0) return tensor;
    const TensorId mask = add_integers(call_.builder, {axis.to}, {kBool}, outside);
    return call_.select(call_.along(mask, axis.index, axes_.size()),
                        call_.constant(call_.number("extrapolation_value", 0)), tensor);
  }

  TensorId by_tables(const std::vector<Axis>& changed) {
    TensorId tensor = call_.cast(call_.plain(), kFloat32);
    for (const Axis& axis : changed) tensor = along_by_table(tensor, axis);
    for (const Axis& axis : changed) tensor = extrapolated(tensor, axis);
    if (call_.input(0).is_float()) return tensor;
    return call_.cast(call_.unary(UnaryKind::RoundEven, tensor), call_.input(0).type);
  }

  Call& call_;
  bool legacy_;
  bool antialias_;
  ResizeKind kind_;
  NearestRounding rounding_;
  Mapping mapping_;
  std::vector<Axis> axes_;
};

void import_resize(Call& call) {
  call.give(Resizer(call).resize());
}

constexpr OperatorImporter kOperators[] = {{"Resize", import_resize}, {"Upsample", import_resize}};

}  // namespace

std::span<const OperatorImporter> resize_operators() {
  return kOperators;
}

}  // namespace npu::onnx
