// SPDX-License-Identifier: MIT
#pragma once

// std::format and std::print, compiled once. Each file that called them itself would take seconds
// longer to build.

#include <cstdio>
#include <format>
#include <string>
#include <string_view>

namespace npu {

namespace detail {
std::string format(std::string_view pattern, std::format_args arguments);
void print(std::FILE* stream, std::string_view pattern, std::format_args arguments);
}  // namespace detail

template <class... Arguments>
using Pattern = std::format_string<const Arguments&...>;

template <class... Arguments>
std::string formatted(Pattern<Arguments...> pattern, const Arguments&... arguments) {
  return detail::format(pattern.get(), std::make_format_args(arguments...));
}

template <class... Arguments>
void print_to(std::FILE* stream, Pattern<Arguments...> pattern, const Arguments&... arguments) {
  detail::print(stream, pattern.get(), std::make_format_args(arguments...));
}

}  // namespace npu
