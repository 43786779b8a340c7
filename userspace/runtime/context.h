// SPDX-License-Identifier: MIT
#pragma once

#include <string_view>

#include "base/error.h"

namespace npu::runtime {

// Calls `action`, and starts the message of its failure with what it was about: input "image".
template <class Action>
auto about(std::string_view kind, const auto& name, Action&& action) {
  try {
    return action();
  } catch (const Failure& failure) {
    if (std::string_view(name).empty()) throw;
    fail(failure.code(), "{} \"{}\": {}", kind, name, failure.what());
  }
}

}  // namespace npu::runtime
