// SPDX-License-Identifier: MIT
#include "userspace/compiler/compile.h"

#include <string_view>
#include <utility>

#include "base/error.h"
#include "firmware/program/image.h"
#include "firmware/program/limits.h"
#include "userspace/compiler/onnx/importer.h"
#include "userspace/compiler/passes/passes.h"
#include "userspace/compiler/tflite/importer.h"

namespace npu {
namespace {

enum class Format { Image, Tflite, Onnx };

// What a failed download or checkout often leaves in a model's place.
std::string_view likely_cause(std::string_view start) {
  if (start.empty()) return ": it is empty";
  if (start.starts_with("version https://git-lfs")) {
    return ": it is a Git LFS pointer; run 'git lfs pull' to fetch the model";
  }
  if (start.starts_with("PK\x03\x04") || start.starts_with("\x1f\x8b")) {
    return ": it is an archive; unpack it, or export the model that it holds";
  }
  if (start.starts_with('<')) return ": it looks like a web page; download the raw file";
  return "";
}

Format format_of(const Bytes& file) {
  require(std::cmp_less_equal(file.view.size(), limits::kFileBytes), Code::LimitExceeded,
          "the model has {} bytes, and the limit is {}", file.view.size(), limits::kFileBytes);
  if (is_image(file.view)) return Format::Image;
  if (is_tflite(file.view)) return Format::Tflite;
  const auto text = file.as<char>();
  const std::string_view cause = likely_cause({text.data(), text.size()});
  require(cause.empty() && is_onnx(file.view), Code::InvalidModel,
          "this is not a .tflite, .onnx or .npu model{}", cause);
  return Format::Onnx;
}

Program read_saved(const Bytes& file, const CompileOptions& options) {
  require(options.dimensions.empty(), Code::InvalidArgument,
          "a .npu file's dimensions are fixed; set them when compiling the original model");
  return read_image(file);
}

}  // namespace

Program compile(const Bytes& file, const CompileOptions& options) {
  const Format format = format_of(file);
  Program program = format == Format::Image    ? read_saved(file, options)
                    : format == Format::Tflite ? import_tflite(file, options)
                                               : import_onnx(file, options);
  if (options.batch > 0) change_batch(program, options.batch);
  if (format != Format::Image) optimize(program);
  return program;
}

Program read_interface(const Bytes& file, const CompileOptions& options) {
  const Format format = format_of(file);
  if (format == Format::Image) return read_image(file);
  return format == Format::Tflite ? read_tflite_interface(file, options)
                                  : read_onnx_interface(file, options);
}

}  // namespace npu
