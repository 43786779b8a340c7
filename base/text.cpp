// SPDX-License-Identifier: MIT
#include "base/text.h"

#include "base/format.h"

namespace npu {

std::string printable(std::string_view text) {
  const std::string quoted = formatted("{:?}", text);
  std::string result;
  for (size_t index = 1; index + 1 < quoted.size(); ++index) {
    // Outside quotes these two need no escape, and so a second pass changes nothing.
    if (quoted[index] == '\\' && (quoted[index + 1] == '\\' || quoted[index + 1] == '"')) ++index;
    result += quoted[index];
  }
  return result;
}

}  // namespace npu
