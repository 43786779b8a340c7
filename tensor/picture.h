// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/isa.h"
#include "tensor/data_type.h"
#include "tensor/quantization.h"
#include "tensor/shape.h"

namespace npu {

// These enums' values are part of a job's arguments.
enum class PixelFormat : uint8_t { Rgb, Bgr, Rgba, Grey, Yuyv, Nv12 };

enum class PixelScaling : uint8_t {
  Normalized,  // (pixel - mean) / deviation is the real value
  WholeRange,  // the lowest value of an 8-bit type, plus the pixel
  RawBytes,
};

// A frame in memory, and how it becomes a tensor. Nothing in it is a default still to be filled in.
struct Picture {
  static constexpr uint32_t kLongestSide = 65535;
  static constexpr uint8_t kNoAxis = 255;

  // Along one axis: pixels of the frame, and the positions of the tensor that they are resized to.
  struct Extent {
    uint32_t frame = 0;
    uint32_t crop_start = 0;
    uint32_t crop = 0;
    uint32_t window_start = 0;
    uint32_t window = 0;
    uint8_t axis = 0;

    bool operator==(const Extent&) const = default;
  };

  PixelFormat pixel_format = PixelFormat::Rgb;
  std::array<uint64_t, 2> offsets{};
  std::array<uint64_t, 2> pitches{};
  bool bt709 = false;
  bool full_range = false;
  bool antialias = false;
  Extent across;
  Extent down;

  uint8_t channel_axis = kNoAxis;
  bool to_bgr = false;
  PixelScaling scaling = PixelScaling::WholeRange;
  // For each of the tensor's channels.
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{};
  std::array<uint8_t, 3> fill{};

  // The bytes that a row of this plane needs; 0 if the format has no such plane.
  uint64_t row_bytes(int plane) const;
  bool operator==(const Picture&) const = default;
};

// The dense tensor that a picture fills.
struct PictureTarget {
  DataType type;
  const Shape& shape;
  const Quantization& quantization;
};

// Trusts no field of `picture`. Returns the bytes of memory that its frame spans.
int64_t check_picture(const Picture& picture, const PictureTarget& target);

// Is told of work as it is done, some microseconds' worth at a time, so that a caller can pause.
class WorkMeter {
 public:
  virtual void spend(double nanoseconds) = 0;

 protected:
  ~WorkMeter() = default;
};

// For a checked picture. It does not allocate, reads no byte outside the crop's pixels, and gives
// the same result with every instruction set.
void convert_picture(const Picture& picture, const PictureTarget& target, const std::byte* frame,
                     std::byte* tensor, Isa isa, WorkMeter& meter);

}  // namespace npu
