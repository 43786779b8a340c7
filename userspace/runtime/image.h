// SPDX-License-Identifier: MIT
#pragma once

#include <npu/image.h>

#include "tensor/picture.h"

// From the C API's description of a frame to the device's.
namespace npu::runtime {

struct ResolvedImage {
  Picture picture;
  uint64_t size;  // of the frame, in bytes
};

// Whether a format, which may be NULL, describes a frame.
bool has_image(const npu_format* format);

// Fills in the defaults, and checks the result as the device will.
ResolvedImage resolve_image(const npu_tensor& tensor, const Quantization& quantization,
                            const npu_format& format);

npu_image_mapping mapping_of(const Picture& picture);

}  // namespace npu::runtime
