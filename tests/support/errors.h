// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include <gtest/gtest.h>

#include "base/error.h"

namespace npu::test {

// Whether `action` fails with `code` and a message that holds every one of `fragments`.
testing::AssertionResult fails_with(const std::function<void()>& action, Code code,
                                    std::initializer_list<std::string_view> fragments = {});

}  // namespace npu::test
