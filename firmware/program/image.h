// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <span>

#include "base/bytes.h"
#include "firmware/program/pacer.h"
#include "firmware/program/program.h"

namespace npu {

// An image is a program as bytes: the contents of a .npu file, and what is loaded into a device.

inline constexpr uint32_t kImageVersion = 1;

// Whether `bytes` start with an image's magic value.
bool is_image(std::span<const std::byte> bytes);

// The same program always gives the same bytes.
Bytes write_image(const Program& program);

// Returns the checked program. Its constants point into `image` and are not read.
Program read_image(const Bytes& image, Pacer* pacer = nullptr);

// Reads the constants of an image that read_image() accepted, and fails if they are damaged.
void verify_constants(std::span<const std::byte> image, Pacer* pacer = nullptr);

}  // namespace npu
