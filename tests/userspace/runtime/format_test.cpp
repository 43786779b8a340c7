// SPDX-License-Identifier: MIT
#include <algorithm>
#include <numeric>

#include "tests/userspace/runtime/support/checks.h"

namespace npu::test {
namespace {

npu_tensor make_tensor(const char* type, const std::vector<int64_t>& shape, const char* axes = "") {
  npu_tensor tensor{.struct_size = sizeof tensor,
                    .dtype = dtype(type),
                    .rank = static_cast<uint32_t>(shape.size()),
                    .axes = axes,
                    .name = "picture"};
  std::copy(shape.begin(), shape.end(), tensor.shape);
  return tensor;
}

uint64_t size_of(const npu_tensor& tensor, const TensorFormat& format = {}) {
  return TensorInfo(tensor).size(format);
}

template <class To, class From>
std::vector<To> convert(const npu_tensor& tensor, const TensorFormat& from,
                        const std::vector<From>& source, const TensorFormat& to) {
  std::vector<To> result(size_of(tensor, to) / sizeof(To), To{85});
  TensorInfo(tensor).convert(from, std::as_bytes(std::span(source)), to,
                             std::as_writable_bytes(std::span(result)));
  return result;
}

TEST(DataTypes, HaveTvmNamesAndPackedSizes) {
  EXPECT_EQ(dtype("float32x4"), (npu_dtype{NPU_FLOAT, 32, 4}));
  EXPECT_EQ(dtype("float8_e4m3fn"), (npu_dtype{NPU_FLOAT8_E4M3FN, 8, 1}));
  EXPECT_EQ(dtype_name({NPU_BFLOAT, 16, 1}), "bfloat16");
  uint64_t size = 0;
  check(npu_dtype_size(dtype("int4"), 7, &size));
  EXPECT_EQ(size, 4);
  EXPECT_EQ(npu_dtype_size(dtype("int64"), UINT64_MAX / 4, &size), NPU_LIMIT_EXCEEDED);
  EXPECT_TRUE(gives([] { dtype("fp16"); }, NPU_INVALID_ARGUMENT, {"fp16"}));
}

TEST(Sizes, OfChannelBlocks) {
  EXPECT_EQ(size_of(make_tensor("uint8", {1, 1, 1, 1001}, "NHWC"), {.layout = "NC64HW64"}), 1024);
  const npu_tensor odd = make_tensor("int8", {1, 3, 5, 17}, "NHWC");
  EXPECT_EQ(size_of(odd), 255);
  EXPECT_EQ(size_of(odd, {.layout = "blocked", .block = 16}), 480);
  const npu_tensor plane = make_tensor("int8", {1, 1, 2048, 288}, "NCHW");
  EXPECT_EQ(size_of(plane), 589824);
  EXPECT_EQ(size_of(plane, {.layout = "blocked", .block = 16}), 9437184);
  const npu_geometry blocks = TensorInfo(plane).geometry({.layout = "blocked", .block = 16});
  EXPECT_EQ(listed<int64_t>({blocks.strides, blocks.rank}),
            (std::vector<int64_t>{9437184, 9437184, 4608, 16, 1}));
  EXPECT_EQ(size_of(plane, {.layout = "device", .block = 16}), 589824);
  EXPECT_EQ(size_of(make_tensor("int8", {2, 10}), {.layout = "blocked", .block = 8}), 32);
}

TEST(Sizes, OfPaddedRows) {
  const npu_tensor image = make_tensor("uint8", {1, 300, 300, 3}, "NHWC");
  EXPECT_EQ(size_of(image), 270000);
  EXPECT_EQ(size_of(image, {.row_pitch = 912}), 273600);
  EXPECT_EQ(size_of(image, {.row_alignment = 16}), 273600);
  EXPECT_EQ(size_of(image, {.strides = {273600, 912, 3, 1}}), 273600);
  EXPECT_TRUE(gives([&] { size_of(image, {.row_pitch = 899}); }, NPU_INVALID_ARGUMENT, {"899"}));
}

TEST(Sizes, AreSixtyFourBitAndNeverWrap) {
  EXPECT_EQ(size_of(make_tensor("float32", {1 << 20, 1 << 20})), uint64_t{1} << 42);
  EXPECT_TRUE(gives([] { size_of(make_tensor("float32", {1LL << 31, 1LL << 31})); },
                    NPU_LIMIT_EXCEEDED, {"picture"}));
  EXPECT_TRUE(gives([] { size_of(make_tensor("int8", {-1, 3})); }, NPU_INVALID_ARGUMENT,
                    {"picture", "axis 0"}));
}

TEST(Geometry, StatesEveryStride) {
  const npu_tensor tensor = make_tensor("int8", {1, 7, 7, 17}, "NHWC");
  const npu_geometry device = TensorInfo(tensor).geometry({.layout = "device", .block = 16});
  EXPECT_STREQ(device.layout, "NC16HW16");
  EXPECT_EQ(listed<int64_t>({device.extents, device.rank}), (std::vector<int64_t>{1, 2, 7, 7, 16}));
  EXPECT_EQ(listed<int64_t>({device.strides, device.rank}),
            (std::vector<int64_t>{1568, 784, 112, 16, 1}));
  EXPECT_EQ(device.size, 1568);
}

TEST(Formats, ThatContradictThemselvesAreRefused) {
  const npu_tensor tensor = make_tensor("int8", {1, 2, 3, 4}, "NHWC");
  for (const TensorFormat& format : std::vector<TensorFormat>{
           {.layout = "device"},
           {.layout = "blocked"},
           {.layout = "NCHW", .block = 8},
           {.layout = "sideways"},
           {.axes = "NHW"},
           {.row_alignment = 16, .row_pitch = 16},
           {.strides = {4, 1}},
           {.layout = "NCHW", .strides = {24, 12, 4, 1}},
       }) {
    EXPECT_TRUE(gives([&] { size_of(tensor, format); }, NPU_INVALID_ARGUMENT, {"picture"}));
  }
  EXPECT_TRUE(gives([&] { size_of(tensor, {.strides = {24, -12, 4, 1}}); }, NPU_UNSUPPORTED));
}

TEST(Dimensions, ComeFromTheTensorsOwnAxes) {
  const npu_tensor planar = make_tensor("float32", {2, 3, 640, 480}, "NCHW");
  const npu_dimensions image = TensorInfo(planar).dimensions();
  EXPECT_EQ(std::tuple(image.batch, image.height, image.width, image.channels),
            std::tuple(2, 640, 480, 3));
  EXPECT_EQ(image.elements_per_item, 3 * 640 * 480);

  const npu_tensor scores = make_tensor("float32", {5, 10});
  const npu_dimensions flat = TensorInfo(scores).dimensions();
  EXPECT_EQ(std::tuple(flat.batch, flat.height, flat.width, flat.channels),
            std::tuple(5, 1, 1, 10));
}

TEST(Dimensions, OfUnknownAxesMustBeNamed) {
  const npu_tensor tensor = make_tensor("uint8", {1, 2034, 91});
  const TensorInfo boxes(tensor);
  EXPECT_TRUE(gives([&] { boxes.dimensions(); }, NPU_INVALID_ARGUMENT, {"picture", "name"}));
  EXPECT_STREQ(boxes.geometry().layout, "none");
  EXPECT_EQ(boxes.dimensions("NWC").channels, 91);
  EXPECT_EQ(boxes.size({.layout = "blocked", .axes = "NWC", .block = 16}), 2034 * 96);
}

TEST(Conversion, InterleavesPlanes) {
  Int8s planes(12);
  std::iota(planes.begin(), planes.end(), 0);
  EXPECT_EQ(
      convert<int8_t>(make_tensor("int8", {1, 2, 2, 3}, "NCHW"), {}, planes, {.layout = "NHWC"}),
      (Int8s{0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11}));
}

TEST(Conversion, RoundTripsThroughBlocks) {
  for (const int64_t channels : {1, 15, 16, 17}) {
    const npu_tensor tensor = make_tensor("int8", {1, 3, 5, channels}, "NHWC");
    const Int8s dense = pattern(15 * channels);
    const TensorFormat blocks{.layout = "NC16HW16"};
    EXPECT_EQ(convert<int8_t>(tensor, blocks, convert<int8_t>(tensor, {}, dense, blocks), {}),
              dense);
  }
}

TEST(Conversion, KeepsRealValuesInEveryType) {
  npu_tensor tensor = make_tensor("int8", {4});
  tensor.scales = &kScale;
  tensor.zero_points = &kZeroPoint;
  tensor.scale_count = 1;
  const TensorFormat as_float{.dtype = dtype("float32")};
  const TensorFormat as_unsigned{.dtype = dtype("uint8")};
  const std::vector<uint8_t> pixels{0, 127, 128, 255};
  const std::vector<float> reals{0, 63.5, 64, 127.5};
  EXPECT_EQ(convert<int8_t>(tensor, as_unsigned, pixels, {}), (Int8s{-128, -1, 0, 127}));
  EXPECT_EQ(convert<int8_t>(tensor, as_float, reals, {}), (Int8s{-128, -1, 0, 127}));
  EXPECT_EQ(convert<float>(tensor, as_unsigned, pixels, as_float), reals);
  EXPECT_EQ(convert<uint8_t>(tensor, as_float, reals, as_unsigned), pixels);
  EXPECT_TRUE(gives([&] { convert<int16_t>(tensor, as_float, reals, {.dtype = dtype("int16")}); },
                    NPU_INVALID_ARGUMENT, {"int16"}));
}

TEST(Conversion, RefusesShortAndOverlappingMemory) {
  const npu_tensor tensor = make_tensor("int8", {8});
  std::array<int8_t, 16> memory{};
  EXPECT_TRUE(gives(
      [&] {
        check(npu_tensor_convert(&tensor, nullptr, memory.data(), 8, nullptr, &memory[8], 7));
      },
      NPU_INVALID_ARGUMENT, {"needs 8 bytes", "7 were"}));
  EXPECT_TRUE(gives(
      [&] {
        check(npu_tensor_convert(&tensor, nullptr, memory.data(), 8, nullptr, &memory[7], 8));
      },
      NPU_INVALID_ARGUMENT, {"overlap"}));
}

TEST(VersionedStructs, MayBeLargerThanTheLibraryKnows) {
  const npu_tensor tensor = make_tensor("int8", {8});
  struct {
    npu_format known{.struct_size = sizeof(npu_format) + sizeof(uint64_t)};
    uint64_t later = 0;
  } format;
  struct {
    npu_geometry known{.struct_size = sizeof(npu_geometry) + sizeof(uint64_t)};
    uint64_t later = 1;
  } geometry;
  EXPECT_EQ(npu_tensor_geometry(&tensor, &format.known, &geometry.known), NPU_OK);
  EXPECT_EQ(geometry.known.size, 8);
  EXPECT_EQ(geometry.known.struct_size, sizeof geometry);
  EXPECT_EQ(geometry.later, 0);

  format.later = 1;
  EXPECT_EQ(npu_tensor_geometry(&tensor, &format.known, &geometry.known), NPU_VERSION);
  geometry.known.struct_size = 0;
  EXPECT_TRUE(gives([&] { check(npu_tensor_geometry(&tensor, nullptr, &geometry.known)); },
                    NPU_INVALID_ARGUMENT, {"sizeof(npu_geometry)"}));
}

}  // namespace
}  // namespace npu::test
