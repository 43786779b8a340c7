// SPDX-License-Identifier: MIT
#include "userspace/runtime/device.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "userspace/runtime/embedded/embedded_device.h"
#include "userspace/runtime/kernel/kernel_device.h"

namespace npu::runtime {
namespace {

std::shared_ptr<Device> open_named(const std::string& name) {
  return name == kEmbeddedName ? open_embedded_device() : open_kernel_device(name);
}

}  // namespace

std::vector<std::string> Device::list() {
  std::vector<std::string> names = list_kernel_devices();
  names.emplace_back(kEmbeddedName);
  return names;
}

std::shared_ptr<Device> Device::open(const char* name) {
  if (name != nullptr) return open_named(name);
  const char* chosen = ::secure_getenv("NPU_DEVICE");
  if (chosen == nullptr || *chosen == '\0') return open_named(list().front());
  try {
    return open_named(chosen);
  } catch (const Failure& failure) {
    fail(failure.code(), "NPU_DEVICE: {}", failure.what());
  }
}

Target Device::target(uint32_t threads) const {
  const uint32_t used =
      threads == 0 ? std::max(info_.cores / 2, 1U) : std::min(threads, info_.cores);
  return {parse_isa(info_.isa), static_cast<int>(used)};
}

}  // namespace npu::runtime
