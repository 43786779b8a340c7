// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <functional>

#include "userspace/compiler/tflite/source_node.h"

namespace npu::tflite {

// TensorFlow Lite's reference kernels for functions of one quantised value, from which the importer
// fills tables. Each keeps the reference's order and precision of operations.

// A function's input and output, which have the same type and one scale each.
struct Scaling {
  DataType type;
  float input_scale;
  int32_t input_zero;
  float output_scale;
  int32_t output_zero;
};

// From a stored value to a stored value, which look_up() saturates.
using StoredFunction = std::function<int64_t(int32_t)>;
using MakeFunction = std::function<StoredFunction(const Scaling&)>;

// Applies a function to `input` through a table. The result is encoded as the node's output is.
TensorId look_up(const SourceNode& node, TensorId input, const MakeFunction& make);

// For functions that the reference evaluates in float32; for int16 it interpolates.
StoredFunction sampled(const Scaling& scaling, const std::function<float(float)>& function);

StoredFunction rectifier(const Scaling& scaling, Clamp bounds);
StoredFunction leaky_rectifier(const Scaling& scaling, float slope);
StoredFunction absolute_value(const Scaling& scaling);
StoredFunction hard_swish(const Scaling& scaling);
StoredFunction logistic(const Scaling& scaling);
StoredFunction hyperbolic_tangent(const Scaling& scaling);
StoredFunction natural_logarithm(const Scaling& scaling);
StoredFunction reciprocal_square_root(const Scaling& scaling);
// What CONCATENATION does to a uint8 input that is quantised unlike its output.
StoredFunction concatenation_rescale(const Scaling& scaling);

}  // namespace npu::tflite
