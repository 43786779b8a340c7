// SPDX-License-Identifier: MIT
#include "tests/userspace/runtime/support/checks.h"

namespace npu::test {

testing::AssertionResult gives(const std::function<void()>& action, npu_status status,
                               std::initializer_list<std::string_view> fragments) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    bool expected = error.status() == status;
    for (const std::string_view fragment : fragments) {
      expected = expected && message.contains(fragment);
    }
    return testing::AssertionResult(expected)
           << "it gave " << npu_status_name(error.status()) << ": " << message;
  }
  return testing::AssertionFailure() << "it succeeded";
}

Int8s pattern(size_t count, uint32_t seed) {
  Int8s elements(count);
  for (int8_t& element : elements) {
    seed = seed * 1664525 + 1013904223;
    element = static_cast<int8_t>(seed >> 24);
  }
  return elements;
}

Int8s scrambled(Int8s elements, int times) {
  for (int time = 0; time < times; ++time) {
    for (int8_t& element : elements) element = scramble(element);
  }
  return elements;
}

}  // namespace npu::test
