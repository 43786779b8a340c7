// SPDX-License-Identifier: MIT
#pragma once

#include <npu_device.h>

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "firmware/control/bus.h"
#include "firmware/control/description.h"
#include "firmware/control/execution.h"
#include "firmware/control/fair_queue.h"
#include "firmware/control/program_table.h"
#include "firmware/control/transport.h"

namespace npu {

// The firmware's side of the device contract, for one generation. One thread takes commands from
// the rings and runs a tile of whichever FairQueue chooses, looking at the rings between tiles.
// Nothing that the driver writes makes it fail; a bad command gets a completion that says so.
class Worker {
 public:
  Worker(npu_work& work, const Bus& bus, const DeviceDescription& device, Transport& transport);

  // Publishes the identity, and tells the driver that this generation is ready.
  void announce(uint32_t generation, const PeakRates& rates);
  // Looks at the shared memory and runs one tile. False if there was nothing to do.
  bool step();
  // Returns once there may be something to do. It watches the shared memory for `poll_ns`, which
  // saves the driver a doorbell, and then sleeps.
  void idle(int64_t poll_ns);

 private:
  // What the worker knows of a ring. It never reads its own fields back from shared memory.
  struct Ring : FairQueue::Entry {
    npu_ring* shared = nullptr;
    uint32_t seen = 0;
    uint32_t completed = 0;
    std::array<int64_t, NPU_RING_DEPTH> seen_at{};
    bool previous_failed = false;
    // The oldest command, while it is in the queue.
    bool queued = false;
    npu_command command{};
    int64_t started_at = 0;
    std::unique_ptr<Execution> execution;  // from the ring's first command on
  };

  bool look();
  bool answer_ping();
  bool look_at(Ring& ring);
  void enqueue(Ring& ring);
  void abort(Ring& ring, uint32_t status);
  void run_tile(Ring& ring);
  void complete(Ring& ring, npu_completion completion);

  npu_work& work_;
  const Bus& bus_;
  DeviceDescription device_;
  Transport& transport_;
  ProgramTable programs_;
  FairQueue queue_;
  std::vector<Ring> rings_;
  uint32_t rings_to_watch_ = 0;
  uint32_t pong_ = 0;
  uint32_t heartbeat_ = 0;
};

}  // namespace npu
