// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace npu::vm {

using Arguments = std::vector<std::string>;

// The guest that the user asked for. The command line's help describes each field.
struct Options {
  std::string kernel = "stock";
  std::string transport = "pci";
  std::string module;
  int devices = 1;
  int cpus = 1;
  uint64_t memory = uint64_t{1} << 30;
  int timeout_seconds = 3600;
  bool load = true;
  bool standalone = false;
  bool show_console = false;
  Arguments kernel_arguments;
  Arguments qemu_arguments;
  Arguments command;

  bool arm64() const { return kernel == "arm64"; }
  int pci_devices() const { return transport == "pci" ? devices : 0; }
};

}  // namespace npu::vm
