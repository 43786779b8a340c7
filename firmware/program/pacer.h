// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>

namespace npu {

// Lets a scheduler in between tiles of work, on the thread that called the firmware.
class Pacer {
 public:
  // Called after roughly every 100 us of work. It may block, or throw to abandon the work.
  virtual void yield() = 0;

 protected:
  ~Pacer() = default;
};

// For loops over a program's tensors or operations.
inline void pace(Pacer* pacer, size_t item) {
  if (pacer != nullptr && item % 32 == 31) pacer->yield();
}

}  // namespace npu
