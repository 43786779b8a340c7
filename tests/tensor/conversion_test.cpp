// SPDX-License-Identifier: MIT
#include "tensor/conversion.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "base/arithmetic.h"
#include "base/mapping.h"
#include "tensor/axes.h"
#include "tensor/float16.h"
#include "tests/support/errors.h"

namespace npu {
namespace {

using test::fails_with;

// Bytes that end, or begin, at a page that cannot be touched.
class Fenced {
 public:
  Fenced(int64_t size, bool at_end)
      : mapping_(Mapping::anonymous(round_up(size, kPage) + 2 * kPage)) {
    std::byte* last_page = mapping_.data() + mapping_.size() - kPage;
    mprotect(mapping_.data(), kPage, PROT_NONE);
    mprotect(last_page, kPage, PROT_NONE);
    data_ = at_end ? last_page - size : mapping_.data() + kPage;
    std::memset(data_, 0xaa, size);
  }
  std::byte* data() const { return data_; }

 private:
  static constexpr int64_t kPage = 1 << 16;
  Mapping mapping_;
  std::byte* data_;
};

// An indexer written from the definition of a layout alone.
struct Indexer {
  Indexer(const Shape& shape, const Format& format) : layout(format.layout), rank(shape.rank()) {
    size = format.type.bytes();
    for (int position = rank - (layout.block == 0 ? 1 : 0); position >= 0; --position) {
      strides[position] = layout.strides[position] != 0 ? layout.strides[position] : size;
      int64_t extent = position == rank ? layout.block : shape[layout.order[position]];
      if (position < rank && blocked(position)) extent = (extent + layout.block - 1) / layout.block;
      size = strides[position] * extent;
    }
  }
  bool blocked(int position) const {
    return layout.block != 0 && layout.order[position] == layout.block_axis;
  }
  int64_t offset(const int64_t* index) const {
    int64_t sum = layout.block == 0 ? 0 : index[layout.block_axis] % layout.block * strides[rank];
    for (int position = 0; position < rank; ++position) {
      sum += index[layout.order[position]] / (blocked(position) ? layout.block : 1) *
             strides[position];
    }
    return sum;
  }

  Layout layout;
  int rank;
  int64_t strides[kMaxRank + 1] = {};
  int64_t size = 0;
};

void convert_value(const std::byte* source, DataType from, std::byte* destination, DataType to,
                   const Quantization& quantization, int64_t position) {
  float real = 0;
  int64_t stored = 0;
  if (from == to) {
    std::memcpy(destination, source, to.bytes());
  } else if (from == kFloat32) {
    std::memcpy(&real, source, 4);
    stored = to == kFloat16 ? to_float16(real)
                            : quantize(real, quantization.scale(position),
                                       quantization.zero_point(position), to);
    std::memcpy(destination, &stored, to.bytes());
  } else if (to == kFloat32) {
    std::memcpy(&stored, source, from.bytes());
    if (from.is_integer() && stored > range_of(from).highest) stored -= int64_t{1} << from.bits;
    real = from == kFloat16 ? from_float16(stored)
                            : static_cast<float>(stored - quantization.zero_point(position)) *
                                  quantization.scale(position);
    std::memcpy(destination, &real, 4);
  } else {
    *destination = static_cast<std::byte>(static_cast<int>(*source) + 128);
  }
}

class ConversionProperty : public testing::Test {
 protected:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[below(values.size())];
  }

  std::pair<DataType, DataType> any_types() {
    const DataType same = one_of({kInt8, kInt8, kInt16, kFloat32, kInt64, {TypeCode::UInt, 8, 3}});
    const DataType stored = one_of({kInt8, kUInt8, kInt16, kUInt16, kInt32, kFloat16});
    return one_of<std::pair<DataType, DataType>>(
        {{same, same}, {same, same}, {kInt8, kUInt8}, {kFloat32, stored}, {stored, kFloat32}});
  }

  Shape any_shape(int rank, int64_t elements) {
    Shape shape;
    while (shape.rank() < rank) {
      const int64_t extent =
          one_of<int64_t>({1, 2, 3, 3, 4, 5, 8, 15, 16, 17, 24, 33, 64, 70, 131});
      shape.push_back(shape.elements() * extent <= elements ? extent : 1);
    }
    return shape;
  }

  Format any_format(DataType type, const Shape& shape) {
    Format format{type};
    Layout& layout = format.layout;
    if (below(3) != 0) std::shuffle(&layout.order[0], &layout.order[0] + shape.rank(), random_);
    if (shape.rank() > 0 && below(2) == 0) {
      layout.block_axis = below(2) == 0 ? shape.rank() - 1 : below(shape.rank());
      layout.block = one_of({1, 3, 4, 5, 8, 16, 16, 64});
    }
    for (int position = geometry_of(type, shape, layout).rank - 1; position >= 0; --position) {
      if (below(8) != 0) continue;
      layout.strides[position] = geometry_of(type, shape, layout).strides[position] + below(9);
    }
    return format;
  }

  Quantization any_quantization(const Shape& shape) {
    Quantization quantization;
    if (shape.rank() > 0 && below(2) == 0) quantization.axis = below(shape.rank());
    for (int64_t left = quantization.axis < 0 ? 1 : shape[quantization.axis]; left > 0; --left) {
      quantization.scales.push_back(one_of({0.5F, 0.1F, 0.003F, 3.0F}));
      quantization.zero_points.push_back(below(128));
    }
    return quantization;
  }

  void fill(std::byte* element, DataType type) {
    const uint64_t bits = random_();
    std::memcpy(element, &bits, type.bytes());
    // Quarters give ties; the rest are any bits, infinities and NaNs among them.
    const float quarters = static_cast<float>(below(1200) - 600) / 4;
    if (type == kFloat32 && below(8) != 0) std::memcpy(element, &quarters, 4);
  }

  void check(const Shape& shape, const Format& from, const Format& to) {
    const Quantization quantization = any_quantization(shape);
    const Indexer source_index(shape, from);
    const Indexer destination_index(shape, to);
    const int64_t size = destination_index.size;
    ASSERT_EQ(geometry_of(to.type, shape, to.layout).size, size);

    const Fenced source(source_index.size, below(4) != 0);
    std::vector<std::byte> expected(size);
    int64_t index[kMaxRank] = {};
    for (int64_t left = shape.elements(); left > 0; --left) {
      std::byte* element = source.data() + source_index.offset(index);
      fill(element, from.type);
      convert_value(element, from.type, &expected[destination_index.offset(index)], to.type,
                    quantization, index[std::max(quantization.axis, 0)]);
      for (int axis = 0; axis < shape.rank() && ++index[axis] == shape[axis]; ++axis) {
        index[axis] = 0;
      }
    }

    for (const Isa isa : available_isas()) {
      const Conversion conversion(shape, from, to, &quantization, isa);
      const Fenced destination(size, below(4) != 0);
      if (below(2) == 0) {
        conversion.run(source.data(), destination.data());
      } else {
        for (int64_t unit = conversion.units(); unit > 0; --unit) {
          conversion.run(source.data(), destination.data(), unit - 1, unit);
        }
      }
      ASSERT_EQ(std::memcmp(destination.data(), expected.data(), size), 0)
          << isa_name(isa) << ' ' << to_string(shape) << ' ' << describe(shape, from) << " to "
          << describe(shape, to) << ", scales along " << quantization.axis;
    }
  }

  static std::string describe(const Shape& shape, const Format& format) {
    const auto axes = std::string_view("ABCDEFGH").substr(0, shape.rank());
    return to_string(format.type) + ' ' + layout_name(format.layout, shape.rank(), axes);
  }

 private:
  std::mt19937_64 random_{7};
};

TEST_F(ConversionProperty, AnyTwoFormatsMatchANaiveIndexer) {
  for (int round = 0; round < 2500 && !HasFailure(); ++round) {
    const Shape shape = any_shape(below(2) == 0 ? 2 + below(2) : below(kMaxRank + 1), 2500);
    const auto [from, to] = any_types();
    check(shape, any_format(from, shape), any_format(to, shape));
  }
}

TEST_F(ConversionProperty, TensorsOfManyTilesMatchANaiveIndexer) {
  for (int round = 0; round < 60 && !HasFailure(); ++round) {
    const auto shape = one_of<Shape>({{40001}, {301, 277}, {15000, 3}, {2, 150, 7, 33}, {5, 9000}});
    const auto [from, to] = any_types();
    check(shape, any_format(from, shape), any_format(to, shape));
  }
}

TEST_F(ConversionProperty, PixelsOfEveryDepthGoToPlanesAndBlocksAndBack) {
  for (const int64_t channels : {1, 2, 3, 4, 7, 15, 16, 17, 32, 48, 64, 100}) {
    for (const uint32_t block : {0, 4, 8, 16}) {
      const Layout planes{.order = {1, 0}, .block_axis = 1, .block = block};
      for (const auto& [dense, planar] :
           {std::pair{kInt8, kUInt8}, {kInt16, kInt16}, {kFloat32, kFloat32}, {kFloat32, kInt8}}) {
        check({83, channels}, {dense}, {planar, planes});
        check({83, channels}, {planar, planes}, {dense});
      }
    }
  }
}

TEST_F(ConversionProperty, BlocksWiderThanATileArePadded) {
  check({9000}, {kFloat32}, {kInt8, {.block = 20000}});
}

template <class To, class From>
std::vector<To> converted(const std::vector<From>& values, const Shape& shape, const Format& from,
                          const Format& to, const Quantization& quantization = {}) {
  std::vector<To> result(geometry_of(to.type, shape, to.layout).size / sizeof(To));
  Conversion(shape, from, to, &quantization, default_isa())
      .run(reinterpret_cast<const std::byte*>(values.data()),
           reinterpret_cast<std::byte*>(result.data()));
  return result;
}

TEST(Conversion, PlanesBecomePixels) {
  const std::vector<int8_t> planes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  EXPECT_EQ(
      converted<int8_t>(planes, {1, 2, 2, 3}, {kInt8}, {kInt8, parse_layout("NHWC", 4, "NCHW")}),
      (std::vector<int8_t>{0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11}));
}

TEST(Conversion, UnsignedBytesAreShiftedNotCast) {
  EXPECT_EQ(converted<int8_t>(std::vector<uint8_t>{0, 127, 128, 255}, {4}, {kUInt8}, {kInt8}),
            (std::vector<int8_t>{-128, -1, 0, 127}));
}

TEST(Conversion, QuantisingRoundsToEvenSaturatesAndSendsNanToTheZeroPoint) {
  const float infinity = std::numeric_limits<float>::infinity();
  const std::vector<float> reals{0.25F, 0.75F, -0.25F, -0.75F, 1e30F, -infinity, std::nanf("")};
  EXPECT_EQ(converted<int8_t>(reals, {7}, {kFloat32}, {kInt8}, Quantization::per_tensor(0.5F, 3)),
            (std::vector<int8_t>{3, 5, 3, 1, 127, -128, 3}));
}

// Long rows multiply in place of dividing, which could go wrong only beside a tie.
TEST(Conversion, QuantisingEqualsDivisionAroundEveryTie) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    const float scale = std::exp2(std::uniform_real_distribution<float>(-120, 110)(random));
    const DataType type = trial % 2 == 0 ? kInt8 : kUInt8;
    const Quantization quantization =
        Quantization::per_tensor(scale, static_cast<int32_t>(random() % 128));
    std::vector<float> awkward{INFINITY, -INFINITY, NAN, -0.0F, 3e38F, -0x1.8p23F * scale};
    for (int step = -260; step < 260; ++step) {
      const float tie = (static_cast<float>(step) + 0.5F) * scale;
      awkward.push_back(std::bit_cast<float>(std::bit_cast<uint32_t>(tie) +
                                             static_cast<uint32_t>(random() % 5 - 2)));
    }
    // Each stands alone among plain values, since a doubt about one affects those that follow.
    std::vector<float> reals(awkward.size() * 512, 7 * scale);
    for (size_t index = 0; index < awkward.size(); ++index) {
      reals[index * 512 + random() % 64] = awkward[index];
    }
    std::vector<uint8_t> expected(reals.size());
    std::ranges::transform(reals, expected.begin(), [&](float real) {
      return quantize(real, scale, quantization.zero_point(), type);
    });
    for (const Isa isa : available_isas()) {
      std::vector<uint8_t> actual(reals.size());
      Conversion({std::ssize(reals)}, {kFloat32}, {type}, &quantization, isa)
          .run(reinterpret_cast<const std::byte*>(reals.data()),
               reinterpret_cast<std::byte*>(actual.data()));
      ASSERT_TRUE(actual == expected) << "scale " << scale << " on " << isa_name(isa);
    }
  }
}

TEST(Conversion, AnEmptyTensorHasNoWork) {
  EXPECT_EQ(Conversion({3, 0}, {kInt8}, {kInt8, {.order = {1, 0}}}, nullptr, default_isa()).units(),
            0);
}

TEST(Conversion, SubByteTypesAreCopiedButNotReordered) {
  constexpr DataType kInt4{TypeCode::Int, 4};
  const std::vector<uint8_t> packed{0x21, 0x43, 0x65};
  EXPECT_EQ(converted<uint8_t>(packed, {2, 3}, {kInt4}, {kInt4}), packed);
  EXPECT_TRUE(
      fails_with([&] { converted<uint8_t>(packed, {2, 3}, {kInt4}, {kInt4, {.order = {1, 0}}}); },
                 Code::Unsupported, {"int4"}));
}

TEST(Conversion, NeverCastsSilently) {
  const std::vector<float> reals{1, 2};
  EXPECT_TRUE(fails_with([&] { converted<int8_t>(reals, {2}, {kFloat32}, {kInt8}); },
                         Code::InvalidArgument, {"float32", "int8", "no scale"}));
  EXPECT_TRUE(fails_with([&] { converted<int64_t>(reals, {2}, {kInt32}, {kInt64}); },
                         Code::InvalidArgument, {"int32", "int64"}));
}

}  // namespace
}  // namespace npu
