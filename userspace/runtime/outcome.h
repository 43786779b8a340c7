// SPDX-License-Identifier: MIT
#pragma once

#include <string>

#include "base/error.h"

namespace npu::runtime {

// A failure as a value, or success.
struct Outcome {
  Code code = Code::Ok;
  std::string message;

  // Of the exception that is being handled.
  static Outcome of_exception() noexcept;

  bool ok() const { return code == Code::Ok; }
  void raise() const {
    if (!ok()) throw Failure(code, message);
  }
};

// Makes an outcome this thread's last error, unless it is success.
Code report(const Outcome& outcome) noexcept;
// The same for a message that lives for ever; it does not allocate.
Code report(Code code, const char* literal) noexcept;
const char* last_error() noexcept;

}  // namespace npu::runtime
