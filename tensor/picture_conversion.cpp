// SPDX-License-Identifier: MIT
// Fills a tensor from a frame, a strip of columns at a time. Only the pixels under the filter are
// fetched and converted, which for a camera's frame and a model's input is a small part of them.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "tensor/float16.h"
#include "tensor/picture.h"
#include "tensor/picture_kernels.h"

namespace npu::pictures {
namespace {

constexpr double kNanosecondsPerSample = 1;
constexpr float kGreyOfRgb[] = {0.299F, 0.587F, 0.114F};
constexpr float kGreyOfBgr[] = {0.114F, 0.587F, 0.299F};

YuvMatrix matrix_of(const Picture& picture) {
  const double red = picture.bt709 ? 0.2126 : 0.299;
  const double blue = picture.bt709 ? 0.0722 : 0.114;
  const double green = 1 - red - blue;
  const double chroma_scale = picture.full_range ? 1 : 255.0 / 224;
  const double red_v = 2 * (1 - red) * chroma_scale;
  const double blue_u = 2 * (1 - blue) * chroma_scale;
  return {.black = picture.full_range ? 0.0F : 16.0F,
          .luma_scale = picture.full_range ? 1.0F : 255.0F / 219,
          .red_v = static_cast<float>(red_v),
          .green_u = static_cast<float>(-blue_u * blue / green),
          .green_v = static_cast<float>(-red_v * red / green),
          .blue_u = static_cast<float>(blue_u)};
}

// A triangle filter along one axis, cut off at the crop's edges.
class Filter {
 public:
  // The pixels of the frame that make one position of the window.
  struct Taps {
    int first;
    int count;
    double centre;
    double normaliser;
  };

  Filter(const Picture::Extent& extent, bool antialias)
      : extent_(extent),
        step_(static_cast<double>(extent.crop) / extent.window),
        reach_(antialias ? std::max(step_, 1.0) : 1),
        most_taps_(extent.crop == extent.window ? 1 : static_cast<int>(std::ceil(2 * reach_))) {}

  int most_taps() const { return most_taps_; }

  Taps at(int position) const {
    const int start = static_cast<int>(extent_.crop_start);
    const double centre = start + (position + 0.5) * step_ - 0.5;
    const int first = std::max(static_cast<int>(std::floor(centre - reach_)) + 1, start);
    const int end = std::min<int>(std::ceil(centre + reach_), start + extent_.crop);
    Taps taps{first, std::min(end - first, most_taps_), centre, 1};
    double total = 0;
    for (int tap = 0; tap < taps.count; ++tap) total += weight(taps, tap);
    taps.normaliser = 1 / total;
    return taps;
  }

  float weight(const Taps& taps, int tap) const {
    if (tap >= taps.count) return 0;
    return static_cast<float>((reach_ - std::abs(taps.first + tap - taps.centre)) *
                              taps.normaliser);
  }

 private:
  Picture::Extent extent_;
  double step_;
  double reach_;
  int most_taps_;
};

uint32_t two_bytes(const uint8_t* address) {
  uint16_t value = 0;
  std::memcpy(&value, address, sizeof value);
  return value;
}

// The element that stands for a pixel's level, in the low bytes.
uint32_t stored_value(const Picture& picture, const PictureTarget& target, int channel, int level) {
  if (picture.scaling != PixelScaling::Normalized) {
    const bool shifted = picture.scaling == PixelScaling::WholeRange && target.type == kInt8;
    return shifted ? level - 128 : level;
  }
  const float real =
      (static_cast<float>(level) - picture.mean[channel]) / picture.deviation[channel];
  if (target.type == kFloat32) return std::bit_cast<uint32_t>(real);
  if (target.type == kFloat16) return to_float16(real);
  const Quantization& quantization = target.quantization;
  const int index = quantization.scales.size() > 1 ? channel : 0;
  return quantize(real, quantization.empty() ? 1 : quantization.scale(index),
                  quantization.zero_point(index), target.type);
}

// Writes levels of 0 to 255 into the tensor.
class Writer {
 public:
  Writer(const Picture& picture, const PictureTarget& target, std::byte* tensor)
      : tensor_(tensor), element_bytes_(target.type.bytes()) {
    const Shape& shape = target.shape;
    const auto stride = [&](int axis) {
      return shape.product(axis + 1, shape.rank()) * element_bytes_;
    };
    column_stride_ = stride(picture.across.axis);
    row_stride_ = stride(picture.down.axis);
    if (picture.channel_axis != Picture::kNoAxis) {
      channels_ = static_cast<int>(shape[picture.channel_axis]);
      channel_stride_ = stride(picture.channel_axis);
    }
    for (int channel = 0; channel < channels_; ++channel) {
      for (int level = 0; level < 256; ++level) {
        values_[channel][level] = stored_value(picture, target, channel, level);
      }
    }
  }

  int channels() const { return channels_; }

  void write(int channel, int64_t row, int64_t column, const int32_t* levels, int count) const {
    std::byte* first =
        tensor_ + channel * channel_stride_ + row * row_stride_ + column * column_stride_;
    if (element_bytes_ == 1) return look_up<uint8_t>(values_[channel], levels, count, first);
    if (element_bytes_ == 2) return look_up<uint16_t>(values_[channel], levels, count, first);
    look_up<uint32_t>(values_[channel], levels, count, first);
  }

 private:
  template <class Element>
  void look_up(const uint32_t* values, const int32_t* levels, int count, std::byte* first) const {
    const int64_t stride = column_stride_;
#pragma GCC unroll 4
    for (int index = 0; index < count; ++index) {
      const auto element = static_cast<Element>(values[levels[index]]);
      std::memcpy(first + index * stride, &element, sizeof element);
    }
  }

  std::byte* tensor_;
  int64_t element_bytes_;
  int channels_ = 1;
  int64_t channel_stride_ = 0;
  int64_t row_stride_;
  int64_t column_stride_;
  uint32_t values_[3][256];
};

class Converter {
 public:
  Converter(const Picture& picture, const std::byte* frame, const Writer& writer, Isa isa,
            WorkMeter& meter)
      : picture_(picture),
        frame_(reinterpret_cast<const uint8_t*>(frame)),
        writer_(writer),
        kernels_(kernels_for<Kernels>(isa)),
        meter_(meter),
        matrix_(matrix_of(picture)),
        across_(picture.across, picture.antialias),
        down_(picture.down, picture.antialias) {}

  void fill_border(int width, int height) {
    for (int channel = 0; channel < writer_.channels(); ++channel) {
      std::fill_n(levels_.channels[channel], kWidestStrip, picture_.fill[channel]);
    }
    const int left = static_cast<int>(picture_.across.window_start);
    const int top = static_cast<int>(picture_.down.window_start);
    for (int row = 0; row < height; ++row) {
      const bool beside = row >= top && row < top + static_cast<int>(picture_.down.window);
      fill(row, 0, left);
      fill(row, beside ? left + static_cast<int>(picture_.across.window) : left, width);
    }
  }

  void fill_window() {
    const int fitting = kMostSamples / across_.most_taps() / kStripStep * kStripStep;
    const int strip = std::clamp(fitting, kStripStep, kWidestStrip);
    const int width = static_cast<int>(picture_.across.window);
    for (int column = 0; column < width; column += strip) {
      begin_strip(column, std::min(strip, width - column));
      for (int row = 0; row < static_cast<int>(picture_.down.window); ++row) {
        filter_row(down_.at(row));
        write_row(row, column);
      }
    }
  }

 private:
  void fill(int row, int first, int end) {
    for (int column = first; column < end; column += kWidestStrip) {
      const int count = std::min(kWidestStrip, end - column);
      for (int channel = 0; channel < writer_.channels(); ++channel) {
        writer_.write(channel, row, column, levels_.channels[channel], count);
      }
      meter_.spend(count * kNanosecondsPerSample);
    }
  }

  void begin_strip(int first, int count) {
    strip_columns_ = count;
    samples_.width = static_cast<int>(round_up(count, kStripStep));
    for (int column = 0; column < count; ++column) strip_[column] = across_.at(first + column);
    planned_tap_ = -1;
  }

  // Lists as many taps as fit, which is all of them unless the frame shrinks over a hundredfold.
  void plan_samples(int first_tap) {
    if (std::exchange(planned_tap_, first_tap) == first_tap) return;
    samples_.taps = std::min(across_.most_taps() - first_tap, kMostSamples / samples_.width);
    int index = 0;
    for (int tap = first_tap; tap < first_tap + samples_.taps; ++tap) {
      for (int column = 0; column < samples_.width; ++column, ++index) {
        const Filter::Taps& taps = strip_[std::min(column, strip_columns_ - 1)];
        columns_[index] = taps.first + std::min(tap, taps.count - 1);
        samples_.weights[index] = across_.weight(taps, tap);
      }
    }
  }

  void filter_row(const Filter::Taps& rows) {
    const bool yuv =
        picture_.pixel_format == PixelFormat::Yuyv || picture_.pixel_format == PixelFormat::Nv12;
    for (int first_tap = 0; first_tap < across_.most_taps(); first_tap += samples_.taps) {
      plan_samples(first_tap);
      for (int tap = 0; tap < rows.count; ++tap) {
        fetch_row(rows.first + tap);
        kernels_.accumulate(samples_, yuv ? &matrix_ : nullptr, down_.weight(rows, tap), sums_);
        meter_.spend(samples_.taps * samples_.width * kNanosecondsPerSample);
      }
    }
  }

  // Plain loads: gather instructions are no faster, and would read past a pixel.
  template <class Pixel>
  void fetch(const Pixel& pixel_at) {
    const int count = samples_.taps * samples_.width;
#pragma GCC unroll 4
    for (int index = 0; index < count; ++index) samples_.pixels[index] = pixel_at(columns_[index]);
  }

  void fetch_row(uint64_t number) {
    const uint8_t* row = frame_ + picture_.offsets[0] + number * picture_.pitches[0];
    switch (picture_.pixel_format) {
      case PixelFormat::Rgb:
      case PixelFormat::Bgr:
        return fetch([=](size_t x) { return two_bytes(row + 3 * x) | row[3 * x + 2] << 16; });
      case PixelFormat::Rgba:
        return fetch([=](size_t x) { return two_bytes(row + 4 * x) | row[4 * x + 2] << 16; });
      case PixelFormat::Grey:
        return fetch([=](size_t x) { return row[x] * 0x010101; });
      case PixelFormat::Yuyv:
        return fetch([=](size_t x) {
          const uint8_t* pair = row + x / 2 * 4;
          return row[2 * x] | pair[1] << 8 | pair[3] << 16;
        });
      case PixelFormat::Nv12:
        const uint8_t* chroma = frame_ + picture_.offsets[1] + number / 2 * picture_.pitches[1];
        return fetch([=](size_t x) { return row[x] | two_bytes(chroma + x / 2 * 2) << 8; });
    }
  }

  void write_row(int row, int column) {
    const bool blue_first = picture_.pixel_format == PixelFormat::Bgr;
    const bool grey = writer_.channels() == 1;
    const float* mix = blue_first ? kGreyOfBgr : kGreyOfRgb;
    kernels_.finish(sums_, samples_.width, grey ? mix : nullptr, levels_);
    const bool reversed = !grey && blue_first != picture_.to_bgr;
    for (int channel = 0; channel < writer_.channels(); ++channel) {
      writer_.write(channel, picture_.down.window_start + row,
                    picture_.across.window_start + column,
                    levels_.channels[reversed ? 2 - channel : channel], strip_columns_);
    }
  }

  Samples samples_;
  Sums sums_{};
  Levels levels_;
  const Picture& picture_;
  const uint8_t* frame_;
  const Writer& writer_;
  const Kernels& kernels_;
  WorkMeter& meter_;
  const YuvMatrix matrix_;
  const Filter across_;
  const Filter down_;

  std::array<Filter::Taps, kWidestStrip> strip_;
  int strip_columns_ = 0;
  int planned_tap_ = -1;
  uint16_t columns_[kMostSamples];  // of the frame, for each sample
};

}  // namespace
}  // namespace npu::pictures

void npu::convert_picture(const Picture& picture, const PictureTarget& target,
                          const std::byte* frame, std::byte* tensor, Isa isa, WorkMeter& meter) {
  const pictures::Writer writer(picture, target, tensor);
  pictures::Converter converter(picture, frame, writer, isa, meter);
  converter.fill_border(static_cast<int>(target.shape[picture.across.axis]),
                        static_cast<int>(target.shape[picture.down.axis]));
  converter.fill_window();
}
