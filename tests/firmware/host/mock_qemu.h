// SPDX-License-Identifier: MIT
#pragma once

#include <npu_device.h>

#include <array>
#include <string>

#include "base/mapping.h"
#include "base/unique_fd.h"

namespace npu::test {

// An ivshmem client, which checks the server's greeting against QEMU's specification.
class MockQemu {
 public:
  explicit MockQemu(const std::string& socket);

  npu_control& control() const { return *reinterpret_cast<npu_control*>(shared_.data()); }
  npu_work& work() const { return *reinterpret_cast<npu_work*>(shared_.data() + NPU_WORK_OFFSET); }
  int shared_file() const { return shared_file_.get(); }

  void ring(int doorbell) const;
  // Fails if none comes.
  void await_interrupt() const;
  // Returns once the supervisor has acknowledged.
  void request(uint32_t generation) const;

 private:
  UniqueFd receive(int64_t& value) const;

  UniqueFd socket_;
  UniqueFd shared_file_;
  Mapping shared_;
  std::array<UniqueFd, NPU_DOORBELL_COUNT> doorbells_;
  std::array<UniqueFd, NPU_DOORBELL_COUNT> interrupts_;
};

}  // namespace npu::test
