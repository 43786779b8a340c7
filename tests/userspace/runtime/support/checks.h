// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>
#include <npu/npu.hpp>

#include "tests/userspace/runtime/support/models.h"

namespace npu::test {

// Whether `action` throws an Error with `status` and a message that holds all of `fragments`.
testing::AssertionResult gives(const std::function<void()>& action, npu_status status,
                               std::initializer_list<std::string_view> fragments = {});

using Int8s = std::vector<int8_t>;

// Elements that depend on `seed` and on their position.
Int8s pattern(size_t count, uint32_t seed = 1);
Int8s scrambled(Int8s elements, int times = 1);

template <class Element>
std::vector<Element> listed(std::span<const Element> elements) {
  return {elements.begin(), elements.end()};
}

}  // namespace npu::test
