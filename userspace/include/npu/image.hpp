// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>

#include <npu/image.h>
#include <npu/tensor.hpp>

namespace npu {
inline namespace v0 {

// As npu_image: TensorFormat{.image = Image{NPU_PIXELS_NV12, 1920, 1080}}.
struct Image {
  npu_pixel_format pixel_format = NPU_PIXELS_RGB;
  uint32_t width = 0;
  uint32_t height = 0;
  uint32_t flags = 0;
  npu_rectangle crop{};
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{};
  std::array<uint8_t, 3> fill{};
  std::array<npu_plane, 2> planes{};

  operator npu_image() const {
    return {.struct_size = sizeof(npu_image),
            .pixel_format = pixel_format,
            .width = width,
            .height = height,
            .flags = flags,
            .crop = crop,
            .mean = {mean[0], mean[1], mean[2]},
            .deviation = {deviation[0], deviation[1], deviation[2]},
            .fill = {fill[0], fill[1], fill[2]},
            .planes = {planes[0], planes[1]}};
  }
};

// From an input's coordinates back to those of the frame that `format` describes.
inline npu_image_mapping image_mapping(const TensorInfo& tensor, const TensorFormat& format) {
  const npu_format view = format.view();
  npu_image_mapping mapping{};
  mapping.struct_size = sizeof mapping;
  check(npu_image_get_mapping(tensor.get(), &view, &mapping));
  return mapping;
}

}  // namespace v0
}  // namespace npu
