// SPDX-License-Identifier: MIT
// Sizes, strides and named axes.
#include "tensor/layout.h"

#include <algorithm>
#include <vector>

#include "tensor/axes.h"
#include "tests/support/errors.h"

namespace npu {
namespace {

using test::fails_with;
using Numbers = std::vector<int64_t>;

constexpr DataType kInt4{TypeCode::Int, 4};

Geometry geometry_in(DataType type, const Shape& shape, const char* name, const char* axes) {
  return geometry_of(type, shape, parse_layout(name, shape.rank(), axes));
}

Numbers strides_of(const Geometry& geometry) {
  return {geometry.strides.begin(), geometry.strides.begin() + geometry.rank};
}

std::string device_name(DataType type, const Shape& shape, const char* axes) {
  return layout_name(device_layout(type, shape, axes, 16), shape.rank(), axes);
}

TEST(Shape, HoldsUpToEightAxes) {
  EXPECT_EQ(to_string(Shape{1, 224, 224, 3}), "[1,224,224,3]");
  EXPECT_EQ(Shape{}.elements(), 1);
  Shape full{1, 2, 3, 4, 5, 6, 7, 8};
  EXPECT_EQ(full.product(1, 4), 24);
  EXPECT_TRUE(fails_with([&] { full.push_back(9); }, Code::LimitExceeded, {"8"}));
  EXPECT_TRUE(fails_with([] { Shape{2, -1}.elements(); }, Code::InvalidArgument, {"[2,-1]"}));
}

TEST(Layout, BlocksRoundTheChannelsUp) {
  EXPECT_EQ(geometry_in(kUInt8, {1, 1, 1, 1001}, "NC64HW64", "NHWC").size, 1024);
  EXPECT_EQ(geometry_in(kInt8, {1, 3, 5, 17}, "declared", "NHWC").size, 255);
  EXPECT_EQ(geometry_in(kInt8, {1, 3, 5, 17}, "NC16HW16", "NHWC").size, 480);
  EXPECT_EQ(geometry_in(kInt8, {1, 1, 2048, 288}, "NC16HW16", "NCHW").size, 9437184);
  EXPECT_EQ(strides_of(geometry_in(kInt8, {1, 7, 7, 17}, "NC16HW16", "NHWC")),
            (Numbers{1568, 784, 112, 16, 1}));
}

TEST(Layout, ScalarsAndEmptyTensorsHaveSizes) {
  EXPECT_EQ(geometry_of(kFloat32, {}).size, 4);
  EXPECT_EQ(geometry_of(kFloat32, {3, 0, 2}).size, 0);
  EXPECT_EQ(strides_of(geometry_of(kFloat32, {3, 0, 2})), (Numbers{8, 8, 4}));
}

TEST(Layout, RowsTakeAPitchOrAnAlignment) {
  const Shape image{1, 300, 300, 3};
  const Layout pitched = with_row_pitch({}, 4, "NHWC", 912);
  EXPECT_EQ(geometry_of(kUInt8, image, pitched).size, 273600);
  EXPECT_EQ(with_row_alignment({}, kUInt8, image, "NHWC", 16), pitched);

  const Layout planes =
      with_row_alignment(parse_layout("NCHW", 4, "NHWC"), kUInt8, image, "NHWC", 64);
  EXPECT_EQ(strides_of(geometry_of(kUInt8, image, planes)), (Numbers{288000, 96000, 320, 1}));
  EXPECT_EQ(strides_of(geometry_of(kInt8, {2, 3, 5}, with_row_pitch({}, 3, "", 8))),
            (Numbers{24, 8, 1}));
  EXPECT_TRUE(fails_with([&] { geometry_of(kUInt8, image, with_row_pitch({}, 4, "NHWC", 899)); },
                         Code::InvalidArgument, {"899", "900"}));
  EXPECT_TRUE(fails_with([] { with_row_pitch({}, 1, "", 8); }, Code::InvalidArgument, {"no rows"}));
}

TEST(Layout, SubByteElementsArePackedAcrossRows) {
  EXPECT_EQ(geometry_of(kInt4, {3, 3}).size, 5);
  EXPECT_EQ(strides_of(geometry_of(kInt4, {3, 2, 3})), (Numbers{3, 0, 0}));
  EXPECT_EQ(geometry_of(kInt4, {3, 3}, with_row_alignment({}, kInt4, {3, 3}, "", 1)).size, 6);
}

TEST(Layout, SizesAre64BitAndOverflowIsAnError) {
  constexpr int64_t kLarge = int64_t{1} << 31;
  EXPECT_EQ(geometry_of(kInt8, {kLarge, kLarge}).size, kLarge * kLarge);
  EXPECT_TRUE(fails_with([] { geometry_of(kInt16, {kLarge, kLarge}); }, Code::LimitExceeded));
  EXPECT_TRUE(fails_with([] { geometry_of(kInt8, {2, 2}, {.strides = {INT64_MAX}}); },
                         Code::LimitExceeded));
  EXPECT_TRUE(fails_with([] { geometry_of(kInt8, {1, kLarge, kLarge}, {.block = 2}); },
                         Code::LimitExceeded));
}

TEST(Layout, OneThatDoesNotSuitTheShapeIsRefused) {
  for (const Layout& layout : {Layout{.order = {0, 0}}, Layout{.order = {0, 2}},
                               Layout{.block_axis = 2, .block = 4}, Layout{.strides = {-3}}}) {
    EXPECT_TRUE(fails_with([&] { geometry_of(kInt8, {2, 3}, layout); }, Code::InvalidArgument));
  }
}

TEST(Layout, IsRecoveredFromAnArraysStrides) {
  EXPECT_EQ(layout_with_strides(kInt16, {2, 1, 3}, Numbers{6, 999, 2}), Layout{});
  EXPECT_EQ(layout_with_strides(kInt16, {2, 3}, Numbers{2, 10}),
            (Layout{.order = {1, 0, 2, 3, 4, 5, 6, 7}, .strides = {10}}));
  for (const Numbers& strides : {Numbers{0, 2}, Numbers{6, -2}, Numbers{4, 2}}) {
    EXPECT_FALSE(layout_with_strides(kInt16, {2, 3}, strides));
  }
}

TEST(Axes, ExtentsFollowTheNamesAndTheTensorsOwnBatch) {
  const auto listed = [](const NamedExtents& named) {
    return Numbers{named.batch, named.height, named.width, named.channels, named.item_elements};
  };
  EXPECT_EQ(listed(named_extents({2, 3, 5, 7}, "NCHW")), (Numbers{2, 5, 7, 3, 105}));
  EXPECT_EQ(listed(named_extents({2, 3, 5, 7}, "NHWC")), (Numbers{2, 3, 5, 7, 105}));
  EXPECT_EQ(listed(named_extents({0, 10}, "")), (Numbers{0, 1, 1, 10, 10}));
  EXPECT_TRUE(fails_with([] { named_extents({1, 2034, 91}, ""); }, Code::InvalidArgument,
                         {"name the axes", "NWC"}));
}

TEST(Axes, AreDifferentLettersInAnyCase) {
  EXPECT_EQ(parse_axes("nhwC", 4), "NHWC");
  for (const char* names : {"NHW", "NHWW", "NHW4", "NH C"}) {
    EXPECT_TRUE(fails_with([&] { parse_axes(names, 4); }, Code::InvalidArgument, {names}));
  }
}

TEST(Axes, EveryLayoutsNameReadsBack) {
  Layout layout;
  do {
    for (uint8_t axis = 0; axis <= 4; ++axis) {
      layout.block_axis = axis % 4;
      layout.block = axis < 4 ? 8 << axis : 0;
      EXPECT_EQ(parse_layout(layout_name(layout, 4, "NHWC"), 4, "NHWC"), layout);
    }
  } while (std::next_permutation(layout.order.begin(), layout.order.begin() + 4));
}

TEST(Axes, LayoutsHaveSeveralSpellings) {
  const Layout blocked = parse_layout("NC16HW16", 4, "NHWC");
  EXPECT_EQ(parse_layout("nchw16c", 4, "NHWC"), blocked);
  EXPECT_EQ(parse_layout("NC16HW", 4, "NHWC"), blocked);
  EXPECT_EQ(layout_name(parse_layout("NC16HW16", 2, ""), 2, ""), "NC16");
  EXPECT_EQ(parse_layout("NHWC", 3, "NHW"), Layout{});
  EXPECT_EQ(layout_name({}, 3, ""), "none");
  for (const char* name :
       {"NC16HW8", "NC0HW", "16NCHW", "NCCHW", "NCH", "NCHWX", "NC99999999999HW"}) {
    EXPECT_TRUE(fails_with([&] { parse_layout(name, 4, "NHWC"); }, Code::InvalidArgument, {name}));
  }
}

TEST(Axes, TheDeviceBlocksChannelsExceptThoseOfPictures) {
  EXPECT_EQ(device_name(kInt8, {1, 7, 7, 17}, "NHWC"), "NC16HW16");
  EXPECT_EQ(device_name(kFloat32, {1, 17, 7, 7}, "NCHW"), "NC16HW16");
  EXPECT_EQ(device_name(kInt8, {1, 2, 7, 7, 17}, "NDHWC"), "NC16DHW16");
  EXPECT_EQ(device_name(kInt8, {1, 3}, ""), "NC16");
  EXPECT_EQ(device_name(kInt8, {1, 7, 7, 3}, "NHWC"), "NHWC");
  EXPECT_EQ(device_name(kInt8, {1, 1, 7, 7}, "NCHW"), "NCHW");
  EXPECT_EQ(device_name(kInt4, {1, 7, 7, 17}, "NHWC"), "NHWC");
  EXPECT_EQ(device_layout(kInt8, {1, 2034, 91}, "", 16), Layout{});
}

}  // namespace
}  // namespace npu
