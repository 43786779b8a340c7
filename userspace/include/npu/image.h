// SPDX-License-Identifier: MIT
#ifndef NPU_IMAGE_H
#define NPU_IMAGE_H

#include <npu/status.h>
#include <npu/tensor.h>

// Each sample is a byte, and the names give their order in memory.
typedef enum npu_pixel_format {
  NPU_PIXELS_RGB = 0,
  NPU_PIXELS_BGR = 1,
  NPU_PIXELS_RGBA = 2,  // alpha is ignored
  NPU_PIXELS_GREY = 3,
  NPU_PIXELS_YUYV = 4,
  NPU_PIXELS_NV12 = 5,  // a plane of Y, and one with a U and a V for every 2x2 pixels
} npu_pixel_format;

enum {
  // YUV is BT.601 in the limited range, unless these say otherwise.
  NPU_IMAGE_BT709 = 1 << 0,
  NPU_IMAGE_FULL_RANGE = 1 << 1,
  // Keeps the aspect ratio and fills the rest, where the default is to stretch.
  NPU_IMAGE_LETTERBOX = 1 << 2,
  // Widens the bilinear filter when shrinking, so that every pixel counts. It is slower.
  NPU_IMAGE_ANTIALIAS = 1 << 3,
  // The model takes blue first.
  NPU_IMAGE_TO_BGR = 1 << 4,
  // An 8-bit input stores each pixel's byte unchanged, even if it is signed.
  NPU_IMAGE_RAW_BYTES = 1 << 5,
};

// In bytes. The offset counts from the start of the binding. A pitch of 0 means packed rows. For
// the second plane, 0 means the first one's pitch, and an offset of 0 means straight after it.
typedef struct npu_plane {
  uint64_t offset;
  uint64_t pitch;
} npu_plane;

typedef struct npu_rectangle {
  uint32_t x;
  uint32_t y;
  uint32_t width;
  uint32_t height;
} npu_rectangle;

// A frame, and how the device makes it into an input of 1 or 3 channels. To bind one, point an
// npu_format's `image` at this.
typedef struct npu_image {
  uint32_t struct_size;
  uint32_t pixel_format;  // an npu_pixel_format
  uint32_t width;
  uint32_t height;
  uint32_t flags;
  // The part of the frame that is used; zeros for all of it.
  npu_rectangle crop;
  // A pixel p of 0 to 255 has the real value (p - mean) / deviation; the deviations are 1 if all
  // are 0. With neither given, the pixels span the 256 values of an 8-bit input, and any other
  // input is refused. These and `fill` are in the order of the input's channels.
  float mean[3];
  float deviation[3];
  // The pixel around a letterbox.
  uint8_t fill[3];
  npu_plane planes[2];
} npu_image;

// The point (x, y) of the input is (x * scale_x + offset_x, y * scale_y + offset_y) of the frame.
// Both count pixels from the outer corner of the top left one.
typedef struct npu_image_mapping {
  uint32_t struct_size;
  // The part of the input that shows the frame.
  npu_rectangle window;
  double scale_x;
  double scale_y;
  double offset_x;
  double offset_y;
} npu_image_mapping;

// For a format with an image. It needs no device.
NPU_API npu_status npu_image_get_mapping(const npu_tensor* tensor, const npu_format* format,
                                         npu_image_mapping* out_mapping);

#endif
