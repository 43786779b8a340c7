// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "userspace/compiler/compile.h"

namespace npu {

// ONNX has no magic value: this tells whether the bytes start as a model's fields do.
bool is_onnx(std::span<const std::byte> file);

// Applies the options' dimensions and folder, and their batch where the model's is symbolic. A
// fixed batch is left for change_batch().
Program import_onnx(const Bytes& file, const CompileOptions& options);

// As read_interface().
Program read_onnx_interface(const Bytes& file, const CompileOptions& options);

// The operators that the importer takes, in alphabetical order. Those outside the standard domain
// start with theirs.
std::vector<std::string_view> onnx_operator_names();

}  // namespace npu
