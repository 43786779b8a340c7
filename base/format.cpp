// SPDX-License-Identifier: MIT
#include "base/format.h"

#include <print>

namespace npu::detail {

std::string format(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

void print(std::FILE* stream, std::string_view pattern, std::format_args arguments) {
  std::vprint_nonunicode(stream, pattern, arguments);
}

}  // namespace npu::detail
