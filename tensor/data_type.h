// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>

namespace npu {

// DLPack's codes.
enum class TypeCode : uint8_t { Int = 0, UInt = 1, Float = 2, Handle = 3, BFloat = 4, Bool = 6 };

struct DataType {
  TypeCode code = TypeCode::Float;
  uint8_t bits = 32;
  uint16_t lanes = 1;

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
inline constexpr DataType kFloat16{TypeCode::Float, 16};
inline constexpr DataType kFloat32{TypeCode::Float, 32};

std::string to_string(DataType type);

}  // namespace npu
