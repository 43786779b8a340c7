// SPDX-License-Identifier: MIT
// Data types, 16-bit floats and quantisation. tvm/ checks the types' names against TVM's own.
#include <bit>
#include <cmath>

#include "tensor/data_type.h"
#include "tensor/float16.h"
#include "tensor/quantization.h"
#include "tests/support/errors.h"

namespace npu {
namespace {

using test::fails_with;

TEST(DataType, ComplexAndUnknownCodesHaveNames) {
  EXPECT_EQ(parse_data_type("complex128"), (DataType{TypeCode::Complex, 128}));
  EXPECT_EQ(to_string({static_cast<TypeCode>(200), 7, 3}), "custom[200]7x3");
  EXPECT_EQ(to_string({TypeCode::Float8E4M3B11Fnuz, 255, 0x8000}),
            "float8_e4m3b11fnuz255xvscalex32768");
}

TEST(DataType, LanesThatWouldReadBackAsAnotherTypeAreRefused) {
  for (const char* name : {"float32x40000", "float32xvscalex1", "float32xvscalex40000"}) {
    EXPECT_TRUE(fails_with([&] { parse_data_type(name); }, Code::InvalidArgument, {name}));
  }
}

TEST(DataType, ElementsArePackedIntoWholeBytes) {
  EXPECT_EQ(packed_bytes(parse_data_type("uint1"), 9), 2);
  EXPECT_EQ(packed_bytes(parse_data_type("float6_e2m3fn"), 5), 4);
  EXPECT_EQ(packed_bytes(parse_data_type("float32x4"), 3), 48);
  EXPECT_EQ(packed_bytes(kInt8, INT64_MAX), INT64_MAX);
  EXPECT_TRUE(fails_with([] { packed_bytes(kInt16, INT64_MAX); }, Code::LimitExceeded));
  for (const char* name : {"void", "int8xvscalex4"}) {
    EXPECT_TRUE(fails_with([&] { packed_bytes(parse_data_type(name), 1); }, Code::InvalidArgument,
                           {name, "no size"}));
  }
}

// Walks the finite values in order, and tries each tie and the floats on either side of it.
void expect_nearest_even(float (*widen)(uint16_t), uint16_t (*narrow)(float), uint16_t infinity) {
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    const float low = widen(bits);
    const float step = bits + 1 < infinity ? widen(bits + 1) - low : low - widen(bits - 1);
    const float tie = low + step / 2;
    ASSERT_EQ(narrow(low), bits);
    ASSERT_EQ(narrow(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(narrow(tie), bits + bits % 2);
    ASSERT_EQ(narrow(-std::nextafter(tie, INFINITY)), 0x8000 + bits + 1);
  }
  EXPECT_EQ(narrow(INFINITY), infinity);
  EXPECT_EQ(widen(0x8000 + infinity), -INFINITY);
  EXPECT_TRUE(std::isnan(widen(narrow(std::bit_cast<float>(0x7f80'0001)))));
}

TEST(Float16, WidensAsTheStandardDefines) {
  for (uint16_t bits = 0; bits < 0x7c00; ++bits) {
    const int exponent = bits >> 10;
    const float value =
        exponent == 0 ? std::ldexp(bits, -24) : std::ldexp(1024 + bits % 1024, exponent - 25);
    ASSERT_EQ(from_float16(bits), value);
  }
  EXPECT_EQ(from_bfloat16(0xc049), -3.140625F);
}

TEST(Float16, NarrowsToNearestEven) {
  expect_nearest_even(from_float16, to_float16, 0x7c00);
  expect_nearest_even(from_bfloat16, to_bfloat16, 0x7f80);
}

TEST(Quantization, HasAFixPointOnlyForAPowerOfTwoWithNoOffset) {
  EXPECT_EQ(Quantization::per_tensor(0.0078125F, 0).fix_point(), 7);
  EXPECT_EQ(Quantization::per_tensor(4, 0).fix_point(), -2);
  EXPECT_FALSE(Quantization::per_tensor(0.1F, 0).fix_point());
  EXPECT_FALSE(Quantization::per_tensor(0.5F, -128).fix_point());
  EXPECT_FALSE((Quantization{{0.5F, 0.25F}, {0, 0}, 0}).fix_point());
  EXPECT_FALSE(Quantization{}.fix_point());
}

TEST(Quantization, SuitsAShapeWithAScaleForEachPosition) {
  const Quantization pair{{1, 2}, {0, 0}, 1};
  EXPECT_TRUE(suits(pair, {3, 2}));
  EXPECT_FALSE(suits(pair, {2, 3}));
  EXPECT_FALSE(suits(pair, {2}));
}

TEST(Quantization, SaturatesAtTheEndsOfWideTypes) {
  EXPECT_EQ(quantize(3e9F, 1, 0, kInt32), INT32_MAX);
  EXPECT_EQ(quantize(-3e9F, 1, 0, kInt32), INT32_MIN);
  EXPECT_EQ(quantize(40000.5F, 1, 1, kUInt16), 40001);
}

}  // namespace
}  // namespace npu
