// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tools/npu/array.h"

// A classifier's first output, as ranked classes.
namespace npu::command {

// A name for each class of `output`, from a file of one name a line.
std::vector<std::string> read_labels(const std::string& path, const TensorInfo& output);

struct Score {
  size_t index;
  double value;  // dequantised
};

// The best first; of equals, the earlier.
std::vector<Score> top_classes(const TensorInfo& output, const Array& scores, size_t count);

}  // namespace npu::command
