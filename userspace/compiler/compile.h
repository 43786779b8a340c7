// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "firmware/program/program.h"
#include "userspace/compiler/mapped_files.h"

namespace npu {

struct CompileOptions {
  // Values for symbolic dimensions, by name.
  std::map<std::string, int64_t> dimensions;
  // The first axis of every input; 0 keeps the model's own. A symbolic batch defaults to 1.
  int64_t batch = 0;
  // Where an ONNX model's external data lies. Empty for a model that has no path.
  std::string folder;
  // If given, it is told of the files that hold such data.
  MappedFiles* mapped_files = nullptr;
};

// Turns the bytes of a .tflite, .onnx or .npu file, told apart by content, into a checked program,
// whose constants may point into them. For a model that cannot run, the message has a line for
// each offending node.
Program compile(const Bytes& file, const CompileOptions& options = {});

// A program with only the inputs and outputs that the file declares, for a model that compile()
// refuses. It is not checked, and a dimension without a value is -1.
Program read_interface(const Bytes& file, const CompileOptions& options = {});

}  // namespace npu
