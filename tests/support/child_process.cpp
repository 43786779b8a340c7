// SPDX-License-Identifier: MIT
#include "tests/support/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "base/error.h"

namespace npu::test {

void await(const std::function<bool()>& condition) {
  for (int waited = 0; !condition(); ++waited) {
    require(waited < kPatienceMs, Code::Timeout, "the awaited event never came");
    ::usleep(1000);
  }
}

std::string file_text(const std::string& path) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  char piece[4096];
  for (ssize_t size = 0; (size = ::read(file.get(), piece, sizeof piece)) > 0;) {
    text.append(piece, size);
  }
  return text;
}

ChildProcess::ChildProcess(std::vector<std::string> arguments)
    : output_(::memfd_create("output", MFD_CLOEXEC)) {
  std::vector<char*> pointers(arguments.size() + 1);
  for (size_t index = 0; index < arguments.size(); ++index) {
    pointers[index] = arguments[index].data();
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output_.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output_.get(), STDERR_FILENO);
  errno = ::posix_spawnp(&id_, pointers[0], &actions, nullptr, pointers.data(), environ);
  if (errno != 0) fail_errno("cannot start {}", arguments[0]);
  ::posix_spawn_file_actions_destroy(&actions);
}

ChildProcess::~ChildProcess() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

int ChildProcess::wait() {
  int status = 0;
  await([&] { return ::waitpid(id_, &status, WNOHANG) == id_; });
  id_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::string ChildProcess::output() const {
  return file_text(formatted("/proc/self/fd/{}", output_.get()));
}

std::string output_of(std::vector<std::string> arguments, int status) {
  ChildProcess process(std::move(arguments));
  EXPECT_EQ(process.wait(), status) << process.output();
  return process.output();
}

testing::AssertionResult holds(const std::string& text, std::string_view fragment) {
  if (text.contains(fragment)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << text;
}

}  // namespace npu::test
