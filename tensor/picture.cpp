// SPDX-License-Identifier: MIT
#include "tensor/picture.h"

#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"

namespace npu {
namespace {

// Keeps the size of any frame far from overflow.
constexpr uint64_t kLargestOffset = uint64_t{1} << 40;

void check_extent(const Picture::Extent& extent, const Shape& shape, const char* name) {
  require(extent.frame > 0, Code::InvalidArgument, "the frame's {} is 0", name);
  require(extent.frame <= Picture::kLongestSide, Code::LimitExceeded,
          "the frame's {} is {}, and the limit is {}", name, extent.frame, Picture::kLongestSide);
  require(extent.crop > 0 && uint64_t{extent.crop_start} + extent.crop <= extent.frame,
          Code::InvalidArgument, "a crop of {} pixels from {} does not lie in a frame of {} {}",
          extent.crop, extent.crop_start, name, extent.frame);
  require(extent.axis < shape.rank(), Code::InvalidArgument, "the input has no axis {} for its {}",
          extent.axis, name);
  const int64_t positions = shape[extent.axis];
  require(positions <= Picture::kLongestSide, Code::LimitExceeded,
          "the input's {} is {}, and the limit for an image is {}", name, positions,
          Picture::kLongestSide);
  require(extent.window > 0 && int64_t{extent.window_start} + extent.window <= positions,
          Code::InvalidArgument, "a window of {} pixels from {} does not lie in an input of {} {}",
          extent.window, extent.window_start, name, positions);
}

int64_t checked_channels(const Picture& picture, const Shape& shape) {
  const int axis = picture.channel_axis;
  require((axis == Picture::kNoAxis || axis < shape.rank()) && axis != picture.across.axis &&
              axis != picture.down.axis && picture.across.axis != picture.down.axis,
          Code::InvalidArgument, "height, width and channels must be different axes of the input");
  const int64_t channels = axis == Picture::kNoAxis ? 1 : shape[axis];
  if ((channels != 1 && channels != 3) ||
      shape.elements() != channels * shape[picture.across.axis] * shape[picture.down.axis]) {
    fail(Code::InvalidArgument, "the shape {} is not one image of 1 or 3 channels",
         to_string(shape));
  }
  return channels;
}

void check_scaling(const Picture& picture, const PictureTarget& target, int64_t channels) {
  const DataType type = target.type;
  const bool bytes = type == kInt8 || type == kUInt8;
  if (!bytes && type != kInt16 && type != kUInt16 && type != kInt32 && type != kFloat16 &&
      type != kFloat32) {
    fail(Code::Unsupported, "an image cannot become {}", to_string(type));
  }
  require(picture.scaling <= PixelScaling::RawBytes, Code::InvalidArgument,
          "there is no pixel scaling {}", static_cast<int>(picture.scaling));
  if (picture.scaling != PixelScaling::Normalized) {
    require(bytes, Code::InvalidArgument,
            "only an 8-bit input takes pixels as they are; give a mean and a deviation, such as 0 "
            "and 255 for values of 0 to 1");
    return;
  }
  require(
      target.quantization.scales.size() <= 1 || target.quantization.axis == picture.channel_axis,
      Code::Unsupported, "an image's input may be quantised only as a whole or by channel");
  for (int channel = 0; channel < channels; ++channel) {
    require(std::isfinite(picture.mean[channel]) && std::isnormal(picture.deviation[channel]),
            Code::InvalidArgument,
            "channel {} has the mean {} and the deviation {}; both must be finite, and the "
            "deviation not 0",
            channel, picture.mean[channel], picture.deviation[channel]);
  }
}

// The last row needs no padding.
uint64_t checked_end_of_plane(const Picture& picture, int plane) {
  const uint64_t row = picture.row_bytes(plane);
  if (row == 0) return 0;
  const uint64_t offset = picture.offsets[plane];
  const uint64_t pitch = picture.pitches[plane];
  require(offset <= kLargestOffset && pitch <= kLargestOffset, Code::LimitExceeded,
          "plane {} has the offset {} and the pitch {}, and the limit is {}", plane, offset, pitch,
          kLargestOffset);
  require(pitch >= row, Code::InvalidArgument, "plane {} has rows of {} bytes, and a pitch of {}",
          plane, row, pitch);
  const uint64_t rows = divide_up(picture.down.frame, plane + 1);
  return offset + (rows - 1) * pitch + row;
}

}  // namespace

uint64_t Picture::row_bytes(int plane) const {
  const uint64_t width = across.frame;
  const uint64_t pairs = divide_up(across.frame, 2);
  if (plane > 0) return pixel_format == PixelFormat::Nv12 ? 2 * pairs : 0;
  switch (pixel_format) {
    case PixelFormat::Rgb:
    case PixelFormat::Bgr:
      return 3 * width;
    case PixelFormat::Rgba:
      return 4 * width;
    case PixelFormat::Yuyv:
      return 4 * pairs;
    case PixelFormat::Grey:
    case PixelFormat::Nv12:
      return width;
  }
  fail(Code::InvalidArgument, "there is no pixel format {}", static_cast<int>(pixel_format));
}

int64_t check_picture(const Picture& picture, const PictureTarget& target) {
  check_extent(picture.across, target.shape, "width");
  check_extent(picture.down, target.shape, "height");
  check_scaling(picture, target, checked_channels(picture, target.shape));
  return static_cast<int64_t>(
      std::max(checked_end_of_plane(picture, 0), checked_end_of_plane(picture, 1)));
}

}  // namespace npu
