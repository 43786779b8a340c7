// SPDX-License-Identifier: MIT
#pragma once

namespace npu {

// The worker's signals to and from the driver.
class Transport {
 public:
  virtual void interrupt() = 0;
  // Sleeps unless the doorbell has rung since the last call. It may return early.
  virtual void await_doorbell() = 0;

 protected:
  ~Transport() = default;
};

}  // namespace npu
