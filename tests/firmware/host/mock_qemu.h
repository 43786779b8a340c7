// SPDX-License-Identifier: MIT
#pragma once

#include <npu_device.h>
#include <sys/types.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "base/mapping.h"
#include "base/unique_fd.h"

namespace npu::test {

// Fails if `condition` stays false for a long time.
void await(const std::function<bool()>& condition);
std::string read_text(const std::string& path);

// A running npu-device, which is killed at the end if need be.
class DeviceProcess {
 public:
  explicit DeviceProcess(std::vector<std::string> arguments);
  DeviceProcess(const DeviceProcess&) = delete;
  ~DeviceProcess();

  pid_t id() const { return id_; }
  // 0 if there is none.
  pid_t worker() const;
  // The exit status, or 128 plus a signal's number.
  int wait();
  // Standard output and standard error so far.
  std::string output() const;

 private:
  UniqueFd output_;
  pid_t id_ = 0;
};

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
