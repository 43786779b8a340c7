// SPDX-License-Identifier: MIT
#include "userspace/runtime/outcome.h"

#include <new>
#include <system_error>

namespace npu::runtime {
namespace {

// Short enough for a string to hold without allocating.
constexpr const char* kOutOfMemory = "out of memory";

thread_local std::string last_message;
thread_local const char* last_text = "";

Outcome describe_exception() {
  try {
    throw;
  } catch (const Failure& failure) {
    return {failure.code(), failure.what()};
  } catch (const std::bad_alloc&) {
    return {Code::OutOfMemory, kOutOfMemory};
  } catch (const std::system_error& error) {
    return {Code::LimitExceeded, std::string("the system refused a resource: ") + error.what()};
  } catch (const std::exception& error) {
    return {Code::Internal, std::string("internal error: ") + error.what()};
  }
}

}  // namespace

Outcome Outcome::of_exception() noexcept {
  try {
    return describe_exception();
  } catch (const std::bad_alloc&) {
    return {Code::OutOfMemory, kOutOfMemory};
  } catch (...) {
    return {Code::Internal, "internal error"};
  }
}

Code report(const Outcome& outcome) noexcept {
  if (outcome.ok()) return Code::Ok;
  try {
    last_message = outcome.message;
    last_text = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_text = "there was no memory for the reason";
  }
  return outcome.code;
}

Code report(Code code, const char* literal) noexcept {
  last_text = literal;
  return code;
}

const char* last_error() noexcept {
  return last_text;
}

}  // namespace npu::runtime
