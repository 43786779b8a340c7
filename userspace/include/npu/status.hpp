// SPDX-License-Identifier: MIT
#pragma once

#include <chrono>
#include <memory>
#include <stdexcept>

#include <npu/status.h>

namespace npu {
inline namespace v0 {

class Error : public std::runtime_error {
 public:
  Error(npu_status status, const char* message) : std::runtime_error(message), status_(status) {}
  npu_status status() const { return status_; }

 private:
  npu_status status_;
};

// Turns the status of a C call into an exception.
inline void check(npu_status status) {
  if (status != NPU_OK) throw Error(status, npu_last_error());
}

using Duration = std::chrono::nanoseconds;
inline constexpr Duration kForever{NPU_FOREVER};

template <class Handle, void (*destroy)(Handle*)>
class Owner {
 public:
  Owner() = default;
  // Takes over a handle from the C API.
  explicit Owner(Handle* handle) : handle_(handle) {}

  Handle* get() const { return handle_.get(); }
  explicit operator bool() const { return handle_ != nullptr; }

 protected:
  // Calls a C function whose last parameter receives a new handle.
  template <class Function, class... Arguments>
  static Handle* make(Function function, Arguments... arguments) {
    Handle* handle = nullptr;
    check(function(arguments..., &handle));
    return handle;
  }

  // False if a wait gave up, through its time limit or a signal.
  static bool arrived(npu_status status) {
    if (status == NPU_BUSY || status == NPU_INTERRUPTED) return false;
    check(status);
    return true;
  }

 private:
  struct Destroy {
    void operator()(Handle* handle) const { destroy(handle); }
  };
  std::unique_ptr<Handle, Destroy> handle_;
};

}  // namespace v0
}  // namespace npu
