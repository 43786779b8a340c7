// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <string_view>

namespace npu {

// Foreign text as one harmless line: control characters and invalid UTF-8 become escapes.
std::string printable(std::string_view text);

}  // namespace npu
