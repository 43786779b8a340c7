// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace npu {

// DLPack's codes.
enum class TypeCode : uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  Handle = 3,
  BFloat = 4,
  Complex = 5,
  Bool = 6,
  Float8E3M4 = 7,
  Float8E4M3 = 8,
  Float8E4M3B11Fnuz = 9,
  Float8E4M3Fn = 10,
  Float8E4M3Fnuz = 11,
  Float8E5M2 = 12,
  Float8E5M2Fnuz = 13,
  Float8E8M0Fnu = 14,
  Float6E2M3Fn = 15,
  Float6E3M2Fn = 16,
  Float4E2M1Fn = 17,
};

struct DataType {
  TypeCode code = TypeCode::Float;
  uint8_t bits = 32;
  uint16_t lanes = 1;

  constexpr bool is_integer() const { return code == TypeCode::Int || code == TypeCode::UInt; }
  constexpr bool fills_bytes() const { return int64_t{bits} * lanes % 8 == 0; }
  // For the types that fill whole bytes.
  constexpr int64_t bytes() const { return int64_t{bits} * lanes / 8; }
  bool operator==(const DataType&) const = default;
};

inline constexpr DataType kBool{TypeCode::Bool, 8};
inline constexpr DataType kInt8{TypeCode::Int, 8};
inline constexpr DataType kInt16{TypeCode::Int, 16};
inline constexpr DataType kInt32{TypeCode::Int, 32};
inline constexpr DataType kInt64{TypeCode::Int, 64};
inline constexpr DataType kUInt8{TypeCode::UInt, 8};
inline constexpr DataType kUInt16{TypeCode::UInt, 16};
inline constexpr DataType kUInt32{TypeCode::UInt, 32};
inline constexpr DataType kUInt64{TypeCode::UInt, 64};
inline constexpr DataType kBFloat16{TypeCode::BFloat, 16};
inline constexpr DataType kFloat16{TypeCode::Float, 16};
inline constexpr DataType kFloat32{TypeCode::Float, 32};
inline constexpr DataType kFloat64{TypeCode::Float, 64};

// A type's name as TVM prints it, such as "int8" or "float32x4". It ends with a null.
struct TypeName {
  std::array<char, 40> text{};

  std::string_view view() const { return text.data(); }
};

// Neither allocates, except to fail. Every type has a name, even one with an unknown code.
TypeName name_of(DataType type);
DataType parse_data_type(std::string_view name);

std::string to_string(DataType type);

// The bytes of `count` packed elements. Fails for a type that has no size, and on overflow.
int64_t packed_bytes(DataType type, int64_t count);

struct IntegerRange {
  int64_t lowest;
  int64_t highest;
};

// For integer types of up to 32 bits.
constexpr IntegerRange range_of(DataType type) {
  const int64_t values = int64_t{1} << type.bits;
  if (type.code == TypeCode::Int) return {-values / 2, values / 2 - 1};
  return {0, values - 1};
}

}  // namespace npu
