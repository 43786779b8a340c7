// SPDX-License-Identifier: MIT
#include "tools/npu/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "tools/npu/files.h"

namespace npu::command {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;
constexpr size_t kAlignment = 64;

struct Type {
  std::string_view name;
  npu_dtype dtype;
};

constexpr std::array<Type, 12> kTypes{{
    {"b1", {NPU_BOOL, 8, 1}},
    {"i1", {NPU_INT, 8, 1}},
    {"i2", {NPU_INT, 16, 1}},
    {"i4", {NPU_INT, 32, 1}},
    {"i8", {NPU_INT, 64, 1}},
    {"u1", {NPU_UINT, 8, 1}},
    {"u2", {NPU_UINT, 16, 1}},
    {"u4", {NPU_UINT, 32, 1}},
    {"u8", {NPU_UINT, 64, 1}},
    {"f2", {NPU_FLOAT, 16, 1}},
    {"f4", {NPU_FLOAT, 32, 1}},
    {"f8", {NPU_FLOAT, 64, 1}},
}};

// The header, a Python dictionary such as {'descr': '<f4', 'fortran_order': False, 'shape': (2,)}.
class Header {
 public:
  Header(std::string_view text, const std::string& path) : path_(path) {
    for (const char character : text) {
      if (character != ' ' && character != '\n') text_ += character == '"' ? '\'' : character;
    }
  }

  bool big_endian() const { return value("descr").starts_with("'>"); }

  npu_dtype dtype() const {
    std::string_view name = value("descr");
    name = name.starts_with('\'') ? name.substr(1, name.find('\'', 1) - 1) : "record";
    if (name.find_first_of("<>|=") == 0) name.remove_prefix(1);
    for (const Type& type : kTypes) {
      if (type.name == name) return type.dtype;
    }
    fail(Code::Unsupported, "{} holds elements of type {}; save integers, floats or booleans",
         path_, name.substr(0, 16));
  }

  bool fortran_order() const {
    const std::string_view text = value("fortran_order");
    expect(text.starts_with("True") || text.starts_with("False"));
    return text[0] == 'T';
  }

  std::vector<int64_t> shape() const {
    std::string_view text = value("shape");
    expect(take(text, '('));
    std::vector<int64_t> extents;
    while (!take(text, ')')) {
      require(extents.size() < NPU_MAX_RANK, Code::LimitExceeded, "{} has more than {} axes", path_,
              NPU_MAX_RANK);
      int64_t extent = -1;
      const char* end = std::from_chars(text.data(), text.data() + text.size(), extent).ptr;
      expect(extent >= 0);
      extents.push_back(extent);
      text.remove_prefix(end - text.data());
      take(text, 'L');  // as Python 2 wrote them
      take(text, ',');
    }
    return extents;
  }

 private:
  static bool take(std::string_view& text, char character) {
    if (!text.starts_with(character)) return false;
    text.remove_prefix(1);
    return true;
  }

  void expect(bool condition) const {
    require(condition, Code::InvalidArgument, "{} has a damaged .npy header", path_);
  }

  // From the key's value to the header's end.
  std::string_view value(std::string_view key) const {
    const std::string lead = formatted("'{}':", key);
    const size_t start = text_.find(lead);
    expect(start != std::string::npos);
    return std::string_view(text_).substr(start + lead.size());
  }

  std::string text_;
  const std::string& path_;
};

}  // namespace

bool is_npy(std::span<const std::byte> file) {
  return as_text(file).starts_with(kMagic);
}

Array parse_npy(std::vector<std::byte> file, const std::string& path) {
  require(is_npy(file), Code::InvalidArgument, "{} is not a .npy file; write it with numpy.save",
          path);
  require(file.size() >= kLengthOffset + 4, Code::InvalidArgument, "{} is truncated", path);
  const int version = static_cast<int>(file[kMagic.size()]);
  require(version >= 1 && version <= 3, Code::Version,
          "{} is a version {} .npy file, and only versions 1 to 3 are read", path, version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[kLengthOffset], length_bytes);
  const size_t start = kLengthOffset + length_bytes + length;
  require(start <= file.size(), Code::InvalidArgument, "{} is truncated", path);

  const Header header(as_text(file).substr(start - length, length), path);
  Array array{header.dtype(), header.shape(), std::move(file)};
  array.bytes.erase(array.bytes.begin(), array.bytes.begin() + start);

  std::vector<int64_t> fortran_strides;
  auto size = static_cast<int64_t>(array.element_bytes());
  for (const int64_t extent : array.shape) {
    fortran_strides.push_back(size);
    if (__builtin_mul_overflow(size, extent, &size)) size = INT64_MAX;
  }
  if (static_cast<size_t>(size) != array.bytes.size()) {
    fail(Code::InvalidArgument, "{} is {}: it has {} bytes of data, and {} takes {}", path,
         array.bytes.size() < static_cast<size_t>(size) ? "truncated" : "too long",
         array.bytes.size(), array.describe(), size);
  }
  if (header.big_endian()) {
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += array.element_bytes()) {
      std::reverse(at, at + array.element_bytes());
    }
  }
  if (header.fortran_order()) array.pack(fortran_strides);
  return array;
}

void write_npy(const std::string& path, const Array& array) {
  const auto* type = std::find_if(kTypes.begin(), kTypes.end(),
                                  [&](const Type& known) { return known.dtype == array.dtype; });
  require(type != kTypes.end(), Code::Unsupported, "a .npy file cannot hold {}",
          dtype_name(array.dtype));
  std::string extents;
  for (const int64_t extent : array.shape) extents += formatted("{}, ", extent);
  std::string header = formatted("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 array.element_bytes() == 1 ? '|' : '<', type->name, extents);
  header.append(kAlignment - 1 - (kLengthOffset + 2 + header.size()) % kAlignment, ' ') += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size()),
                                       static_cast<char>(header.size() >> 8)};
  write_file(path, {kMagic, version_and_length, header, as_text(array.bytes)});
}

}  // namespace npu::command
