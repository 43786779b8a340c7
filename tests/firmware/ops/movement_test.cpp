// SPDX-License-Identifier: MIT

#include <algorithm>
#include <numeric>

#include "tests/firmware/ops/trial.h"

namespace npu::test {
namespace {

using format::PadMode;
using Movement = Trial;

std::vector<int64_t> extents_of(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

TEST_F(Movement, ReshapeKeepsTheOrderOfElements) {
  const Values input = pick_values({2, 3, 20}, pick_quantized(kInt8));
  for (const Shape& shape : {Shape{6, 20}, Shape{120}, Shape{1, 20, 6}}) {
    const Values output = run(format::ReshapeT{.shape = extents_of(shape)}, {input});
    EXPECT_EQ(output.shape, shape);
    EXPECT_EQ(output.stored, input.stored);
  }
}

TEST_F(Movement, TransposeTakesAnyPermutation) {
  for (int trial = 0; trial < 40; ++trial) {
    const Values input =
        pick_values(pick_shape(0, 8), trial % 8 == 0 ? Encoding{kInt64} : pick_encoding());
    const int rank = input.shape.rank();
    std::vector<int32_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    for (int axis = 1; axis < rank; ++axis) std::swap(order[axis], order[pick(0, axis)]);
    Shape shape;
    for (const int32_t axis : order) shape.push_back(input.shape[axis]);
    EXPECT_TRUE(holds(run(format::TransposeT{.permutation = order}, {input}), shape,
                      [&](const Index& index) {
                        Index source = index;
                        for (int axis = 0; axis < rank; ++axis) source[order[axis]] = index[axis];
                        return input.at(source);
                      }));
  }
}

TEST_F(Movement, SliceStepsEitherWay) {
  for (int trial = 0; trial < 80; ++trial) {
    const Values input = pick_values(pick_shape(), pick_encoding());
    format::SliceT slice;
    for (const int64_t extent : input.shape) {
      const int64_t step = std::array{1, 1, 1, 2, -1, -3}[pick(0, 5)];
      const int64_t start = pick(0, 1) == 0 ? (extent - 1) / 16 * 16 : pick(0, extent - 1);
      const int64_t most = (step > 0 ? extent - 1 - start : -start) / step + 1;
      slice.starts.push_back(start);
      slice.steps.push_back(step);
      slice.extents.push_back(pick(0, 1) == 0 ? most : pick(trial % 10 == 0 ? 0 : 1, most));
    }
    EXPECT_TRUE(holds(run(slice, {input}), Shape(slice.extents), [&](Index index) {
      for (int axis = 0; axis < index.rank(); ++axis) {
        index[axis] = slice.starts[axis] + index[axis] * slice.steps[axis];
      }
      return input.at(index);
    }));
  }
}

TEST_F(Movement, BroadcastRepeats) {
  for (int trial = 0; trial < 30; ++trial) {
    const Shape shape = pick_shape(0, 8);
    const Values input = pick_values(pick_broadcastable(shape), pick_encoding());
    EXPECT_TRUE(holds(run(format::BroadcastT{.shape = extents_of(shape)}, {input}), shape,
                      [&](const Index& index) { return input.at(index); }));
  }
}

TEST_F(Movement, ConcatenateJoinsPartsOfAnyExtent) {
  for (int trial = 0; trial < 50; ++trial) {
    Shape shape = pick_shape();
    const Encoding encoding = pick_encoding();
    const int axis =
        trial % 2 == 0 ? shape.rank() - 1 : static_cast<int>(pick(0, shape.rank() - 1));
    std::vector<Values> parts;
    int64_t total = 0;
    for (int64_t count = pick(1, 4); count > 0; --count) {
      shape[axis] = trial % 3 == 0 ? 16 * pick(0, 1) : pick(0, 20);
      total += shape[axis];
      parts.push_back(pick_values(shape, encoding));
    }
    shape[axis] = total;
    EXPECT_TRUE(holds(run(format::ConcatenateT{.axis = axis}, parts), shape, [&](Index index) {
      auto part = parts.begin();
      for (; index[axis] >= part->shape[axis]; ++part) index[axis] -= part->shape[axis];
      return part->at(index);
    }));
  }
}

// -1 for the constant.
int64_t padded_source(PadMode mode, int64_t position, int64_t extent) {
  if (mode == PadMode::Edge) return std::clamp<int64_t>(position, 0, extent - 1);
  if (mode == PadMode::Constant) return position >= 0 && position < extent ? position : -1;
  if (mode == PadMode::Wrap || extent == 1) return (position % extent + extent) % extent;
  const int64_t repeat = mode == PadMode::Symmetric ? 1 : 0;
  while (position < 0 || position >= extent) {
    position = position < 0 ? -position - repeat : 2 * (extent - 1) + repeat - position;
  }
  return position;
}

TEST_F(Movement, PadTakesEveryModeAndMoreThanTheExtent) {
  for (int trial = 0; trial < 80; ++trial) {
    std::vector<Values> inputs{pick_values(pick_shape(1, 4), pick_encoding())};
    format::PadT pad{.mode = static_cast<PadMode>(std::max<int64_t>(pick(-3, 4), 0))};
    Shape shape = inputs[0].shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      pad.before.push_back(pick(0, 1) * pick(0, 7 - shape.rank()));
      pad.after.push_back(pick(0, 1) * pick(0, 9 - shape.rank()));
      shape[axis] += pad.before[axis] + pad.after[axis];
    }
    if (trial % 2 == 0) inputs.push_back(pick_values({}, inputs[0].encoding));
    const double value = trial % 2 == 0 ? inputs[1].stored[0] : inputs[0].store(0);
    EXPECT_TRUE(holds(run(pad, inputs), shape, [&](Index index) {
      for (int axis = 0; axis < shape.rank(); ++axis) {
        index[axis] =
            padded_source(pad.mode, index[axis] - pad.before[axis], inputs[0].shape[axis]);
        if (index[axis] < 0) return value;
      }
      return inputs[0].at(index);
    }));
  }
}

TEST_F(Movement, PadFillsAroundAnEmptyTensor) {
  const Values output =
      run(format::PadT{.before = {1, 0}, .after = {1, 1}}, {{{0, 2}, quantized(kUInt8, 1, 7)}});
  EXPECT_TRUE(holds(output, {2, 3}, [](const Index&) { return 7; }));
}

TEST_F(Movement, GatherPicksChannelsCountingFromEitherEnd) {
  for (int trial = 0; trial < 20; ++trial) {
    const Values data = pick_values(pick_shape(), pick_encoding());
    const int axis = data.shape.rank() - 1;
    const int64_t extent = data.shape[axis];
    Values indices = pick_values({pick(1, 50)}, {trial % 2 == 0 ? kInt32 : kInt64});
    for (double& index : indices.stored) index = static_cast<double>(pick(-extent, extent - 1));
    Shape shape = data.shape;
    shape[axis] = indices.shape[0];
    EXPECT_TRUE(holds(run(format::GatherT{.axis = axis}, {data, indices}), shape, [&](Index index) {
      index[axis] = (static_cast<int64_t>(indices.at(index)) + extent) % extent;
      return data.at(index);
    }));
  }
}

TEST_F(Movement, GatherKeepsBatchesApart) {
  const Values data = pick_values({2, 3, 4, 5}, {kFloat32});
  const Values indices{{2, 2}, {kInt32}, {3, 0, 1, 2}};
  EXPECT_TRUE(holds(run(format::GatherT{.axis = 2, .batch_axes = 1}, {data, indices}), {2, 3, 2, 5},
                    [&](Index index) {
                      index[2] = static_cast<int64_t>(indices.at({index[0], index[2]}));
                      return data.at(index);
                    }));
}

TEST_F(Movement, GatherNdPicksByTuples) {
  const Values data = pick_values({2, 3, 4, 5}, {kInt16});
  const Values indices{{2, 2, 2}, {kInt64}, {2, 3, 0, 1, 1, 0, 2, 2}};
  EXPECT_TRUE(holds(run(format::GatherNdT{.batch_axes = 1}, {data, indices}), {2, 2, 5},
                    [&](const Index& index) {
                      const auto part = [&](int64_t place) {
                        return static_cast<int64_t>(indices.at({index[0], index[1], place}));
                      };
                      return data.at({index[0], part(0), part(1), index[2]});
                    }));
}

TEST_F(Movement, AnIndexOutOfRangeFailsTheJob) {
  const Values data = pick_values({3, 2}, {kFloat32});
  for (const double index : {3.0, -4.0, 0x1p40}) {
    const Values indices{{1}, {kInt64}, {index}};
    EXPECT_TRUE(fails_with([&] { run(format::GatherT{}, {data, indices}); }, Code::InvalidArgument,
                           {"index", "extent 3"}));
    EXPECT_TRUE(
        fails_with([&] { run(format::GatherNdT{}, {data, indices}); }, Code::InvalidArgument));
  }
}

TEST_F(Movement, WhatWouldLeaveATensorIsRefused) {
  const Values data = pick_values({3, 2}, {kFloat32});
  const auto refused = [&](auto attributes, std::string_view fragment,
                           const std::vector<Values>& inputs) {
    return fails_with([&] { run(attributes, inputs); }, Code::InvalidModel, {fragment});
  };
  EXPECT_TRUE(refused(format::ReshapeT{.shape = {7}}, "[7]", {data}));
  EXPECT_TRUE(refused(format::ReshapeT{.shape = {-3, -2}}, "negative", {data}));
  EXPECT_TRUE(refused(format::TransposeT{.permutation = {1, 1}}, "twice", {data}));
  EXPECT_TRUE(refused(format::SliceT{.starts = {1, 0}, .steps = {-2, 1}, .extents = {2, 2}},
                      "from 1 to -1", {data}));
  EXPECT_TRUE(refused(format::BroadcastT{.shape = {1, 2}}, "broadcast", {data}));
  EXPECT_TRUE(refused(format::PadT{.before = {-1, 0}, .after = {0, 0}}, "negative", {data}));
  EXPECT_TRUE(refused(format::ConcatenateT{}, "differ", {data, pick_values({3, 3}, {kFloat32})}));
  EXPECT_TRUE(refused(format::GatherNdT{}, "3 axes", {data, pick_values({3}, {kInt32})}));
}

}  // namespace
}  // namespace npu::test
