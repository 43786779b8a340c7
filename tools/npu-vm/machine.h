// SPDX-License-Identifier: MIT
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "tools/npu-vm/channel.h"
#include "tools/npu-vm/options.h"
#include "tools/npu-vm/process.h"

namespace npu::vm {

struct Boot {
  std::string kernel_image;
  UniqueFd initramfs;
  std::string device_program;
  std::string folder;     // shared writable
  bool terminal = false;  // whether `output` is a terminal that also carries the input
};

// QEMU and its devices, running for as long as this lives.
class Machine {
 public:
  Machine(const Options& options, const Boot& boot);

  int ended_fd() const { return qemu_->ended_fd(); }
  int events_fd() const { return monitor_.fd(); }
  // Wakes a guest that has suspended. An alarm of its own could ring too early on a busy host.
  void handle_events();
  // Asks the guest to give the device up. It goes some time later.
  void unplug(int number) const;
  // Signals the device's worker, and maybe its supervisor. Says whether there was any to signal.
  bool signal_device(int number, int signal, bool with_supervisor) const;

  Channel input{"input"};
  Channel output{"output"};
  Channel errors{"errors"};
  Channel console{"console"};
  Channel control{"control"};

 private:
  void start_device(const Options& options, const Boot& boot, const UniqueFd& socket_folder,
                    const std::string& socket);

  Channel monitor_{"monitor"};
  UniqueFd ram_ = memory_file("guest RAM");
  std::deque<Process> devices_;
  std::optional<Process> qemu_;
};

}  // namespace npu::vm
