// SPDX-License-Identifier: MIT
#pragma once

#include <poll.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"

namespace npu::vm {

// A byte stream between us and one of QEMU's character devices.
class Channel {
 public:
  explicit Channel(std::string name);

  const std::string& name() const { return name_; }
  int fd() const { return ours_.get(); }
  int qemu_fd() const { return qemus_.get(); }

  // For short messages, which the socket always has room for.
  void send(std::string_view text) const;
  // The whole lines that have arrived, without their ends. Never waits.
  std::vector<std::string> take_lines();

 private:
  std::string name_;
  UniqueFd ours_;
  UniqueFd qemus_;
  std::string unfinished_line_;
};

// Copies from one descriptor to another in steps that do not block, so that a slow reader delays
// neither a signal nor the time limit.
class Relay {
 public:
  Relay(int source, int destination) : source_(source), destination_(destination) {}

  // What must be ready before the next step.
  pollfd wanted() const;
  // Returns false at the source's end.
  bool step();
  uint64_t delivered() const { return delivered_; }

 private:
  int source_;
  int destination_;
  std::string pending_;
  uint64_t delivered_ = 0;
};

}  // namespace npu::vm
