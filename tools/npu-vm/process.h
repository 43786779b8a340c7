// SPDX-License-Identifier: MIT
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "tools/npu-vm/options.h"

namespace npu::vm {

// Thrown when a signal asks us to end, so that destructors end the children first.
struct Interruption {};

// poll() that throws Interruption. The first call makes those signals wait for it.
void poll_interruptibly(std::vector<pollfd>& watched, int timeout_ms);
// Lets a signal that is waiting end this process.
void release_signals();

// A child that never outlives this object or this process. It has its own process group, so a
// terminal's signals reach only us.
class Process {
 public:
  struct Setup {
    std::vector<int> inherited;  // descriptors that keep their numbers in the child
    int output = STDERR_FILENO;
    int ending_signal = SIGKILL;
  };

  Process(const Arguments& command, const Setup& setup);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  // Readable once the child has ended.
  int ended_fd() const { return ended_.get(); }
  std::vector<pid_t> children() const;
  // Waits for the child, and says whether its exit status was 0.
  bool succeeded() const;

 private:
  pid_t id_ = -1;
  int ending_signal_;
  UniqueFd ended_;
};

UniqueFd memory_file(const char* name);
// The path by which a child that inherits `file` opens it.
std::string inherited_path(const UniqueFd& file);

// Runs a script to its end, and returns a file with its standard output.
UniqueFd run_script(const Arguments& command);
std::string first_line(const UniqueFd& file);

}  // namespace npu::vm
