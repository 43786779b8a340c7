// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "userspace/compiler/compile.h"

namespace npu {

// Whether the bytes carry TensorFlow Lite's file identifier.
bool is_tflite(std::span<const std::byte> file);

// The format has no names for symbolic dimensions: a first axis is "batch", and any other is
// "input0_axis1", say. One that the options leave out keeps the extent that the file suggests. A
// fixed batch is left for change_batch().
Program import_tflite(const Bytes& file, const CompileOptions& options);

// As read_interface().
Program read_tflite_interface(const Bytes& file, const CompileOptions& options);

// The operators that the importer takes, in alphabetical order.
std::vector<std::string_view> tflite_operator_names();

}  // namespace npu
