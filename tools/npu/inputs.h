// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <npu/model.hpp>

#include "tools/npu/options.h"

// From the command line's files to memory that a job can read.
namespace npu::command {

// No tensor is larger, even as float32.
inline constexpr size_t kLargestInputFile = size_t{8} << 30;

struct Input {
  std::vector<std::byte> bytes;
  TensorFormat format;
  // How a picture becomes the input; empty for other files.
  std::string treatment;
};

enum class Side { Inputs, Outputs };

// A path for each of the model's inputs or outputs, from PATH and NAME=PATH arguments. It is empty
// for one that no argument gives.
std::vector<std::string> assign_paths(const Model& model, Side side,
                                      const std::vector<std::string>& arguments);
// Fails unless every input has a path.
std::vector<std::string> input_paths(const Model& model, const Options& options);

// One path for each of the model's inputs.
std::vector<Input> read_inputs(const Model& model, const std::vector<std::string>& paths,
                               const Options& options);
std::vector<Input> random_inputs(const Model& model);

}  // namespace npu::command
