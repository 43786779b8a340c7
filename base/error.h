// SPDX-License-Identifier: MIT
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>

#include "base/format.h"

namespace npu {

// Why something failed. The C API's npu_status has the same values.
enum class Code {
  Ok = 0,
  InvalidArgument = 1,
  InvalidModel = 2,  // damaged, foreign or self-contradictory
  Unsupported = 3,   // valid, but outside what we run
  NotFound = 4,
  PermissionDenied = 5,
  LimitExceeded = 6,  // past a stated limit or quota, or a size that overflows
  OutOfMemory = 7,
  Io = 8,
  Busy = 9,      // not finished or no room yet; try again
  Timeout = 10,  // the job ran past its own time limit
  Cancelled = 11,
  DeviceFault = 12,
  DeviceLost = 13,
  Interrupted = 14,
  Version = 15,
  StateLost = 16,  // a device reset took a model's recurrent state
  Internal = 17,
};

// The one exception inside the stack. Its message names the cause and, where there is one, the
// remedy. It never crosses the C API or the device contract.
class Failure : public std::runtime_error {
 public:
  Failure(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

namespace detail {
[[noreturn]] void throw_failure(Code code, std::string_view pattern, std::format_args arguments);
[[noreturn]] void throw_errno(int number, std::string_view pattern, std::format_args arguments);
}  // namespace detail

template <class... Arguments>
[[noreturn]] void fail(Code code, Pattern<Arguments...> pattern, const Arguments&... arguments) {
  detail::throw_failure(code, pattern.get(), std::make_format_args(arguments...));
}

// The arguments are evaluated even when the condition holds; where they cost, use fail().
template <class... Arguments>
void require(bool condition, Code code, Pattern<Arguments...> pattern,
             const Arguments&... arguments) {
  if (!condition) [[unlikely]] {
    detail::throw_failure(code, pattern.get(), std::make_format_args(arguments...));
  }
}

// Fails with "<message>: <what errno says>" and the code that suits errno.
template <class... Arguments>
[[noreturn]] void fail_errno(Pattern<Arguments...> pattern, const Arguments&... arguments) {
  detail::throw_errno(errno, pattern.get(), std::make_format_args(arguments...));
}

}  // namespace npu
