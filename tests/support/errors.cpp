// SPDX-License-Identifier: MIT
#include "tests/support/errors.h"

namespace npu::test {

testing::AssertionResult fails_with(const std::function<void()>& action, Code code,
                                    std::initializer_list<std::string_view> fragments) {
  try {
    action();
  } catch (const Failure& failure) {
    const std::string_view message = failure.what();
    if (failure.code() != code) {
      return testing::AssertionFailure()
             << "failed with code " << static_cast<int>(failure.code()) << ": " << message;
    }
    for (const std::string_view fragment : fragments) {
      if (!message.contains(fragment)) {
        return testing::AssertionFailure() << '"' << message << "\" lacks \"" << fragment << '"';
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it succeeded";
}

}  // namespace npu::test
