// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "tests/firmware/support/run.h"
#include "tests/support/errors.h"

namespace npu::test {

// A position along each axis.
using Index = Shape;

// A tensor with its stored values.
struct Values {
  Shape shape;
  Encoding encoding;
  std::vector<double> stored;

  // These broadcast, so `index` may belong to a larger shape.
  double at(const Index& index) const;
  double real_at(const Index& index) const;
  // The stored value nearest to `real`.
  double store(double real) const;
};

Encoding quantized(DataType type, float scale, int32_t zero_point);

// A fixture for seeded trials of one operation.
class Trial : public testing::Test {
 protected:
  int64_t pick(int64_t lowest, int64_t highest);
  // Small extents, but for a last one that often spans several blocks.
  Shape pick_shape(int lowest_rank = 1, int highest_rank = 5);
  // The shape with some extents made 1 and some leading axes dropped.
  Shape pick_broadcastable(const Shape& shape);
  // float32, or a quantised type.
  Encoding pick_encoding();
  Encoding pick_quantized(DataType type);
  Values pick_values(const Shape& shape, const Encoding& encoding);

  // Runs the operation on each instruction set, with inputs that are Dense, Blocked and constant,
  // and expects them to agree: to the bit, but for float32.
  static std::vector<Values> run_every_way(const Operation& operation,
                                           const std::vector<Values>& inputs,
                                           const std::vector<Encoding>& outputs);

  template <class Attributes>
  static Values run(Attributes attributes, const std::vector<Values>& inputs, Encoding output,
                    format::Rounding rounding = {}, Clamp clamp = {}) {
    return run_every_way({make_attributes(std::move(attributes)), {}, {}, rounding, clamp}, inputs,
                         {std::move(output)})[0];
  }
  template <class Attributes>
  static Values run(Attributes attributes, const std::vector<Values>& inputs) {
    return run(std::move(attributes), inputs, inputs[0].encoding);
  }

 private:
  std::mt19937 random_{20270105};
};

void for_each_index(const Shape& shape, const std::function<void(const Index&)>& function);

// `tolerance` counts steps of an integer, and is relative, above 1, for float32.
testing::AssertionResult holds(const Values& values, const Shape& shape,
                               const std::function<double(const Index&)>& expected,
                               double tolerance = 0);

}  // namespace npu::test
