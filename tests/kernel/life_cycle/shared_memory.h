// SPDX-License-Identifier: MIT
#pragma once

#include <npu_device.h>
#include <sys/mman.h>

#include "base/mapping.h"
#include "base/unique_fd.h"

namespace npu::test {

// The memory that a device shares with the driver, for a test to read, or to write in its place.
class SharedMemory {
 public:
  // `file` is a PCI device's resource2, or a service's open control node.
  explicit SharedMemory(const UniqueFd& file)
      : memory_(NPU_SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file.get()) {}

  npu_control& control() const { return *reinterpret_cast<npu_control*>(memory_.data()); }
  npu_work& work() const { return *reinterpret_cast<npu_work*>(memory_.data() + NPU_WORK_OFFSET); }

 private:
  Mapping memory_;
};

}  // namespace npu::test
