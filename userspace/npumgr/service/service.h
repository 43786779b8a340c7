// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>

namespace npu::manager {

struct Settings {
  bool session_bus = false;
  // The one device to offer, or empty for all.
  std::string device;
  uint64_t user_memory_bytes = uint64_t{4} << 30;
};

// Answers calls until SIGINT or SIGTERM, or until the bus goes away.
void serve(const Settings& settings);

}  // namespace npu::manager
