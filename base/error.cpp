// SPDX-License-Identifier: MIT
#include "base/error.h"

#include <system_error>

namespace npu::detail {
namespace {

Code code_of_errno(int number) {
  switch (number) {
    case EINVAL:
    case EBADF:
      return Code::InvalidArgument;
    case ENOENT:
    case ENOTDIR:
      return Code::NotFound;
    case EACCES:
    case EPERM:
    case EROFS:
      return Code::PermissionDenied;
    case EMFILE:
    case EDQUOT:
    case E2BIG:
      return Code::LimitExceeded;
    case ENOMEM:
      return Code::OutOfMemory;
    case EAGAIN:
    case EBUSY:
      return Code::Busy;
    case ENODEV:
      return Code::DeviceLost;
    case EINTR:
      return Code::Interrupted;
    default:
      return Code::Io;
  }
}

}  // namespace

void throw_failure(Code code, std::string_view pattern, std::format_args arguments) {
  throw Failure(code, format(pattern, arguments));
}

void throw_errno(int number, std::string_view pattern, std::format_args arguments) {
  throw Failure(code_of_errno(number),
                format(pattern, arguments) + ": " + std::generic_category().message(number));
}

}  // namespace npu::detail
