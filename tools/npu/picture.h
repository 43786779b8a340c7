// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "tools/npu/inputs.h"

namespace npu::command {

bool is_picture(std::span<const std::byte> file);
bool is_picture_extension(std::string_view extension);

// Decodes a picture, turns it upright and lays it on white. Its format has the device resize it and
// scale its pixels. Fails where neither the tensor nor the options determine that scaling.
Input read_picture(std::span<const std::byte> file, const std::string& path,
                   const TensorInfo& tensor, const PictureOptions& options);

}  // namespace npu::command
