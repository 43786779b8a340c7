// SPDX-License-Identifier: MIT
#include "tools/npu-vm/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstring>
#include <fstream>

#include "base/error.h"

namespace npu::vm {
namespace {

UniqueFd divert_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (int number : {SIGHUP, SIGINT, SIGPIPE, SIGTERM}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    // What the caller ignores, as nohup does, stays ignored.
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return UniqueFd(signalfd(-1, &signals, SFD_CLOEXEC));
}

[[noreturn]] void become(const Arguments& command, const Process::Setup& setup, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, setup.ending_signal);
  if (getppid() != parent) _exit(1);
  setsid();
  release_signals();
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(setup.output, STDOUT_FILENO);
  for (int fd : setup.inherited) fcntl(fd, F_SETFD, 0);

  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  print_to(stderr, "npu-vm: error: cannot run {}: {}\n", command[0], std::strerror(errno));
  _exit(1);
}

}  // namespace

void poll_interruptibly(std::vector<pollfd>& watched, int timeout_ms) {
  static const UniqueFd signals = divert_signals();
  watched.push_back({signals.get(), POLLIN, 0});
  if (poll(watched.data(), watched.size(), timeout_ms) < 0 && errno != EINTR) fail_errno("poll");
  if (watched.back().revents != 0) throw Interruption{};
  watched.pop_back();
}

void release_signals() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

Process::Process(const Arguments& command, const Setup& setup)
    : ending_signal_(setup.ending_signal) {
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ < 0) fail_errno("cannot start {}", command[0]);
  if (id_ == 0) become(command, setup, parent);
  ended_ = UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, id_, 0)));
  if (!ended_) fail_errno("cannot watch {}", command[0]);
}

Process::~Process() {
  kill(id_, ending_signal_);
  waitpid(id_, nullptr, 0);
}

std::vector<pid_t> Process::children() const {
  std::ifstream list(formatted("/proc/{0}/task/{0}/children", id_));
  std::vector<pid_t> result;
  for (pid_t child = 0; list >> child;) result.push_back(child);
  return result;
}

bool Process::succeeded() const {
  std::vector<pollfd> watched{{ended_fd(), POLLIN, 0}};
  while (watched[0].revents == 0) poll_interruptibly(watched, -1);
  // Only the destructor reaps, so that the id stays ours to signal.
  siginfo_t end{};
  waitid(P_PID, id_, &end, WEXITED | WNOWAIT);
  return end.si_code == CLD_EXITED && end.si_status == 0;
}

UniqueFd memory_file(const char* name) {
  UniqueFd file(memfd_create(name, MFD_CLOEXEC));
  if (!file) fail_errno("cannot make a file in memory for the {}", name);
  return file;
}

std::string inherited_path(const UniqueFd& file) {
  return formatted("/proc/self/fd/{}", file.get());
}

UniqueFd run_script(const Arguments& command) {
  // timeout passes SIGTERM on to all that the script has started, such as a kernel build.
  Arguments guarded{"timeout", "12h"};
  guarded.insert(guarded.end(), command.begin(), command.end());
  UniqueFd output = memory_file("output");
  const Process script(guarded, {.output = output.get(), .ending_signal = SIGTERM});
  require(script.succeeded(), Code::Io, "cannot prepare the guest: {} failed", command[0]);
  return output;
}

std::string first_line(const UniqueFd& file) {
  std::ifstream stream(inherited_path(file));
  std::string line;
  std::getline(stream, line);
  return line;
}

}  // namespace npu::vm
