// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

// The arithmetic of a picture's conversion, for one strip of one of the tensor's rows.
namespace npu::pictures {

// A strip is padded to whole vectors of any instruction set.
inline constexpr int kStripStep = 16;
inline constexpr int kWidestStrip = 256;
inline constexpr int kMostSamples = 4096;

// Red is luma_scale * (Y - black) + red_v * (V - 128), and so on.
struct YuvMatrix {
  float black;
  float luma_scale;
  float red_v;
  float green_u;
  float green_v;
  float blue_u;
};

// Pixels of one of the frame's rows: for each tap of the filter, one for each of the strip's
// columns.
struct Samples {
  int width = 0;  // padded
  int taps = 0;
  // Three channels each, from the lowest byte up.
  alignas(64) uint32_t pixels[kMostSamples];
  alignas(64) float weights[kMostSamples];
};

struct Sums {
  alignas(64) float channels[3][kWidestStrip];
};

struct Levels {
  alignas(64) int32_t channels[3][kWidestStrip];
};

struct Kernels {
  // Adds the weighted samples, times `weight`. With a matrix, they are first made RGB.
  void (*accumulate)(const Samples& samples, const YuvMatrix* matrix, float weight, Sums& sums);
  // Rounds to 0 to 255, and zeroes the sums. With `grey`, the only result is their mix by it.
  void (*finish)(Sums& sums, int width, const float* grey, Levels& levels);
};

}  // namespace npu::pictures
