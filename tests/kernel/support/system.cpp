// SPDX-License-Identifier: MIT
#include "tests/kernel/support/system.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/wait.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstring>

#include "tests/kernel/support/client.h"

namespace npu::test {

bool eventually(const std::function<bool()>& condition) {
  for (const int64_t deadline = patient_deadline(); now_ns() < deadline; usleep(2000)) {
    if (condition()) return true;
  }
  return condition();
}

std::string read_text(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail_errno("cannot open {}", path);
  std::string text;
  std::array<char, 4096> part;
  while (const ssize_t size = TEMP_FAILURE_RETRY(read(file.get(), part.data(), part.size()))) {
    if (size < 0) fail_errno("cannot read {}", path);
    text.append(part.data(), size);
  }
  return text;
}

void write_text(const std::string& path, const std::string& text) {
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  if (!file || TEMP_FAILURE_RETRY(write(file.get(), text.data(), text.size())) < 0) {
    fail_errno("cannot write '{}' to {}", text, path);
  }
}

int64_t number_after(const std::string& text, const std::string& key) {
  const size_t position = text.find(key);
  require(position != std::string::npos, Code::NotFound, "there is no '{}' in: {}", key, text);
  return std::stoll(text.substr(position + key.size()));
}

int setting(const char* variable, int fallback) {
  const char* const value = getenv(variable);
  return value == nullptr ? fallback : std::stoi(value);
}

std::vector<std::string> matching_paths(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

UniqueFd open_file(const std::string& path) {
  UniqueFd file(static_cast<int>(TEMP_FAILURE_RETRY(open(path.c_str(), O_RDWR | O_CLOEXEC))));
  if (!file) fail_errno("cannot open {}", path);
  return file;
}

UniqueFd open_with_module(const std::string& path, const std::string& module) {
  if (access(path.c_str(), F_OK) != 0) {
    require(Child(std::vector<std::string>{"modprobe", module}).wait() == 0, Code::NotFound,
            "cannot load {}", module);
  }
  return open_file(path);
}

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  if (realpath(path.c_str(), resolved.data()) == nullptr) fail_errno("cannot follow {}", path);
  return resolved.data();
}

std::string sysfs_path(int device_number) {
  return real_path(formatted("/sys/class/accel/accel{}/device", device_number));
}

std::string debugfs_path(const std::string& name, int device_number) {
  const std::string device = sysfs_path(device_number);
  return formatted("/sys/kernel/debug/accel/{}/{}", basename(device.c_str()), name);
}

void inject(const std::string& what, int device_number) {
  write_text(debugfs_path("inject", device_number), what);
}

Child::Child(const std::function<int()>& body) : id_(fork()) {
  if (id_ < 0) fail_errno("fork");
  if (id_ > 0) return;
  try {
    _exit(body());
  } catch (const std::exception& error) {
    print_to(stderr, "in a child process: {}\n", error.what());
    _exit(255);
  }
}

Child::Child(const std::vector<std::string>& command)
    : Child([&]() -> int {
        std::vector<char*> words(command.size() + 1);
        for (size_t i = 0; i < command.size(); ++i) words[i] = const_cast<char*>(command[i].data());
        execvp(words[0], words.data());
        fail_errno("cannot run {}", command[0]);
      }) {}

int Child::wait() {
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(id_, &status, 0));
  id_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

void Child::kill() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  wait();
}

void drop_privileges() {
  constexpr uid_t kNobody = 65534;
  if (setgid(kNobody) != 0 || setuid(kNobody) != 0) fail_errno("cannot become nobody");
}

}  // namespace npu::test
