// SPDX-License-Identifier: MIT
#pragma once

#include <npu_device.h>

#include <array>
#include <cstdint>
#include <vector>

#include "base/unique_fd.h"
#include "firmware/qemu/machine.h"

namespace npu {

// What joins the device to its driver, on either transport.
struct Wiring {
  // Makes the eventfds.
  Wiring();

  UniqueFd shared_memory;
  UniqueFd system_memory;
  std::vector<RamRegion> regions;  // of `system_memory`
  std::array<UniqueFd, NPU_DOORBELL_COUNT> doorbells;
  UniqueFd interrupt;
  uint32_t doorbell_peer = 0;
};

// The supervisor's end of a transport.
class Link {
 public:
  virtual ~Link() = default;

  const Wiring& wiring() const { return wiring_; }
  // Lets the driver see the device, once the control page is filled in.
  virtual void publish() = 0;
  // A descriptor that is readable when handle_event() has something to do.
  virtual int event_source() const = 0;
  // False once the other side has gone for good.
  virtual bool handle_event() = 0;

 protected:
  Wiring wiring_;
};

// An eventfd that never blocks.
UniqueFd make_event();
void signal_event(int event);
void clear_event(int event);

}  // namespace npu
