// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "tools/npu/array.h"

// NumPy's .npy files.
namespace npu::command {

bool is_npy(std::span<const std::byte> file);
// Takes versions 1 to 3, in either byte order, in C or Fortran order. `path` is for messages.
Array parse_npy(std::vector<std::byte> file, const std::string& path);
void write_npy(const std::string& path, const Array& array);

}  // namespace npu::command
