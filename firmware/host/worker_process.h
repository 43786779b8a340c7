// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "firmware/control/description.h"
#include "firmware/host/link.h"

namespace npu {

struct WorkerSettings {
  DeviceDescription device;
  PeakRates rates;
  // How long the worker watches the rings after a command, before it sleeps.
  int64_t poll_ns = 0;
};

// The sandboxed child process that runs the firmware for one generation. It dies with its parent,
// which must have only one thread.
class WorkerProcess {
 public:
  WorkerProcess(const Wiring& wiring, const WorkerSettings& settings, uint32_t generation);
  WorkerProcess(const WorkerProcess&) = delete;
  // Kills it, and returns only once none of its threads can reach memory.
  ~WorkerProcess();

  // How it ended, if it has.
  std::optional<std::string> reap();

 private:
  pid_t id_ = 0;
};

}  // namespace npu
