// SPDX-License-Identifier: MIT
#include "tensor/data_type.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace npu {
namespace {

// Whether the number of bits follows a kind's name.
enum class Bits { Printed, Implied, Fixed };

struct Kind {
  std::string_view name;
  uint8_t bits;  // the default
  Bits style;
  std::string_view abbreviation;
};

// By TypeCode.
constexpr std::array<Kind, 18> kKinds{{
    {"int", 32, Bits::Printed, "i"},
    {"uint", 32, Bits::Printed, "u"},
    {"float", 32, Bits::Printed, "f"},
    {"handle", 64, Bits::Implied},
    {"bfloat", 16, Bits::Printed, "bf"},
    {"complex", 64, Bits::Printed},
    {"bool", 8, Bits::Implied},
    {"float8_e3m4", 8, Bits::Fixed},
    {"float8_e4m3", 8, Bits::Fixed},
    {"float8_e4m3b11fnuz", 8, Bits::Fixed},
    {"float8_e4m3fn", 8, Bits::Fixed},
    {"float8_e4m3fnuz", 8, Bits::Fixed},
    {"float8_e5m2", 8, Bits::Fixed},
    {"float8_e5m2fnuz", 8, Bits::Fixed},
    {"float8_e8m0fnu", 8, Bits::Fixed},
    {"float6_e2m3fn", 6, Bits::Fixed},
    {"float6_e3m2fn", 6, Bits::Fixed},
    {"float4_e2m1fn", 4, Bits::Fixed},
}};

constexpr DataType kVoid{TypeCode::Handle, 0, 0};
constexpr std::string_view kScalable = "xvscalex";

// A scalable vector has a run-time multiple of some number of lanes, which is stored negated.
bool is_scalable(DataType type) {
  return static_cast<int16_t>(type.lanes) < -1;
}

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

template <class Number>
bool take_number(std::string_view& text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{}) return false;
  text.remove_prefix(end - text.data());
  return true;
}

bool take_name_and_bits(std::string_view& text, const Kind& kind, uint8_t& bits) {
  if (kind.style == Bits::Fixed) {
    constexpr std::string_view kFloat = "float";
    return (take(text, kFloat) || take(text, "fp") || take(text, "f")) &&
           take(text, kind.name.substr(kFloat.size()));
  }
  if (take(text, kind.name)) {
    take_number(text, bits);
    return true;
  }
  return !kind.abbreviation.empty() && take(text, kind.abbreviation) && take_number(text, bits);
}

std::optional<DataType> parse_as(TypeCode code, std::string_view text) {
  const Kind& kind = kKinds[std::to_underlying(code)];
  DataType type{code, 0};
  if (!take_name_and_bits(text, kind, type.bits)) return std::nullopt;
  if (type.bits == 0) type.bits = kind.bits;
  if (text.empty()) return type;

  if (code == TypeCode::Float4E2M1Fn) take(text, "_");
  const bool scalable = kind.style != Bits::Fixed && take(text, kScalable);
  if (!scalable && !take(text, "x")) return std::nullopt;
  if (!take_number(text, type.lanes) || type.lanes == 0 || !text.empty()) return std::nullopt;
  if (scalable) type.lanes = -type.lanes;
  if (scalable != is_scalable(type)) return std::nullopt;
  return type;
}

}  // namespace

TypeName name_of(DataType type) {
  TypeName name;
  if (type == kVoid) return name;
  char* end = name.text.data();
  const auto append = [&](std::string_view text) {
    end = std::copy(text.begin(), text.end(), end);
  };
  const auto append_number = [&](int number) { end = std::to_chars(end, end + 5, number).ptr; };

  const auto code = std::to_underlying(type.code);
  if (code < kKinds.size()) {
    const Kind& kind = kKinds[code];
    append(kind.name);
    if (kind.style == Bits::Printed || type.bits != kind.bits) append_number(type.bits);
  } else {
    append("custom[");
    append_number(code);
    append("]");
    append_number(type.bits);
  }
  if (type.lanes != 1) {
    append(is_scalable(type) ? kScalable : "x");
    append_number(is_scalable(type) ? -static_cast<int16_t>(type.lanes) : type.lanes);
  }
  return name;
}

DataType parse_data_type(std::string_view name) {
  if (name.empty() || name == "void") return kVoid;
  for (size_t code = 0; code < kKinds.size(); ++code) {
    if (const auto type = parse_as(static_cast<TypeCode>(code), name)) return *type;
  }
  fail(Code::InvalidArgument,
       "\"{}\" is not a data type; write one like int8, uint4, float32x4, bfloat16 or "
       "float8_e4m3fn",
       name);
}

std::string to_string(DataType type) {
  return type == kVoid ? "void" : std::string(name_of(type).view());
}

int64_t packed_bytes(DataType type, int64_t count) {
  if (type.bits == 0 || type.lanes == 0 || is_scalable(type)) {
    fail(Code::InvalidArgument, "the type {} has no size", to_string(type));
  }
  require(count >= 0, Code::InvalidArgument, "{} is not a number of elements", count);
  // Eight elements always fill whole bytes, and counting those keeps the bits from overflowing.
  const int64_t bits = int64_t{type.bits} * type.lanes;
  return checked_add(checked_multiply(count / 8, bits), divide_up(count % 8 * bits, 8));
}

}  // namespace npu
