// SPDX-License-Identifier: MIT
#include "userspace/compiler/onnx/initializers.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <charconv>
#include <climits>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "userspace/compiler/constants.h"

namespace npu::onnx {
namespace {

struct ElementType {
  std::string_view name;
  bool supported = false;
};

// By code.
constexpr std::array<ElementType, 29> kElementTypes{{
    {"not a tensor"},    {"float32", true}, {"uint8", true},
    {"int8", true},      {"uint16", true},  {"int16", true},
    {"int32", true},     {"int64", true},   {"string"},
    {"bool", true},      {"float16", true}, {"float64"},
    {"uint32"},          {"uint64"},        {"complex64"},
    {"complex128"},      {"bfloat16"},      {"float8_e4m3fn"},
    {"float8_e4m3fnuz"}, {"float8_e5m2"},   {"float8_e5m2fnuz"},
    {"uint4"},           {"int4"},          {"float4_e2m1fn"},
    {"float8_e8m0fnu"},  {"uint2"},         {"int2"},
    {"float6_e2m3fn"},   {"float6_e3m2fn"},
}};

ElementType element_type(int64_t code) {
  return code >= 0 && code < std::ssize(kElementTypes) ? kElementTypes[code]
                                                       : ElementType{"unknown"};
}

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  if (realpath(path.c_str(), resolved.data()) == nullptr) {
    fail_errno("cannot find the external data '{}'", printable(path));
  }
  return resolved.data();
}

// A model must not be able to read other files into its outputs, through links either.
Bytes map_below(const CompileOptions& options, std::string_view location) {
  const std::string& folder = options.folder;
  require(!folder.empty(), Code::InvalidArgument,
          "the model keeps weights in '{}'; load it by its path", printable(location));
  const auto require_below = [&](bool below) {
    require(below, Code::PermissionDenied,
            "the external data '{}' is not below the model's folder; copy it there",
            printable(location));
  };
  require_below(!location.starts_with('/') && !location.contains('\0') &&
                !formatted("/{}/", location).contains("/../"));
  const std::string root = real_path(folder);
  const std::string path = real_path(formatted("{}/{}", root, location));
  require_below(root == "/" || path.starts_with(root + '/'));

  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) fail_errno("cannot open '{}'", printable(path));
  require(S_ISREG(status.st_mode), Code::InvalidModel, "the external data '{}' is not a file",
          printable(path));
  MappedFiles unwatched;
  return (options.mapped_files ? *options.mapped_files : unwatched).map(file.get(), status, path);
}

uint64_t parse_size(std::string_view text, uint64_t absent) {
  if (text.empty()) return absent;
  uint64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  require(error == std::errc() && end == text.data() + text.size(), Code::InvalidModel,
          "an external offset or length must be a number, but is '{}'", printable(text));
  return size;
}

}  // namespace

std::optional<DataType> declared_type(int64_t code) {
  try {
    return parse_data_type(element_type(code).name);
  } catch (const Failure&) {
    return {};
  }
}

DataType supported_type(int64_t code) {
  const ElementType type = element_type(code);
  require(type.supported, Code::Unsupported,
          "the data type must be float32, float16, bool, a signed integer of 8 to 64 bits, uint8 "
          "or uint16, but is {}",
          type.name);
  return *declared_type(code);
}

Bytes Initializers::external_elements(const TensorMessage& tensor, int64_t bytes) {
  auto found = external_files_.find(tensor.location);
  if (found == external_files_.end()) {
    found = external_files_.emplace(tensor.location, map_below(options_, tensor.location)).first;
    external_bytes_ += std::ssize(found->second.view);
  }
  const size_t size = found->second.view.size();
  const uint64_t offset = parse_size(tensor.offset, 0);
  const uint64_t length = parse_size(tensor.length, bytes);
  require(offset <= size && length <= size - offset, Code::InvalidModel,
          "'{}' takes {} bytes from offset {} of '{}', which has only {}", printable(tensor.name),
          length, offset, printable(tensor.location), size);
  return found->second.part(offset, length);
}

TensorId Initializers::add(GraphBuilder& builder, std::string_view encoded) {
  TensorMessage tensor = decode_tensor(encoded);
  const DataType type = supported_type(tensor.element_type);
  const Shape shape{std::span<const int64_t>(tensor.extents)};
  const int64_t bytes = checked_multiply(shape.elements(), type.bytes());
  const auto require_bytes = [&](int64_t present) {
    if (present == bytes) return;
    fail(Code::InvalidModel, "'{}' is {}{}, which takes {} bytes, but it has {}",
         printable(tensor.name), to_string(type), to_string(shape), bytes, present);
  };
  if (!tensor.integers.empty() && type != kFloat32) {
    require_bytes(std::ssize(tensor.integers) * type.bytes());
    return add_integers(builder, shape, {type}, tensor.integers);
  }
  Bytes elements{std::as_bytes(std::span(tensor.raw)), file_.owner};
  if (tensor.external) {
    elements = external_elements(tensor, bytes);
    builder.set_file_bytes(file_bytes());
  }
  if (!tensor.floats.empty() && type == kFloat32) elements = Bytes::of(std::move(tensor.floats));
  require_bytes(std::ssize(elements.view));
  return builder.add_constant(shape, {type}, std::move(elements));
}

}  // namespace npu::onnx
