// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/unique_fd.h"

// The guest around the driver.
namespace npu::test {

// Whether `condition` comes to hold within the tests' patience.
bool eventually(const std::function<bool()>& condition);

std::string read_text(const std::string& path);
void write_text(const std::string& path, const std::string& text);
int64_t number_after(const std::string& text, const std::string& key);
// A number from the environment.
int setting(const char* variable, int fallback);
std::string real_path(const std::string& path);
std::vector<std::string> matching_paths(const std::string& pattern);
UniqueFd open_file(const std::string& path);
// Loads `module` first if `path` is missing.
UniqueFd open_with_module(const std::string& path, const std::string& module);

// The folder of the bus's device.
std::string sysfs_path(int device_number);
// A file in the driver's debugfs folder.
std::string debugfs_path(const std::string& name, int device_number = 0);
// "hang" and "fault" strike the next job that is submitted, and "reset" comes at once.
void inject(const std::string& what, int device_number = 0);

// A forked process, killed at the end of its scope.
class Child {
 public:
  // What `body` returns is the exit status; if it throws, 255.
  explicit Child(const std::function<int()>& body);
  explicit Child(const std::vector<std::string>& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  // The exit status, or minus the signal that ended it.
  int wait();
  void kill();

 private:
  pid_t id_;
};

// Becomes the user nobody, without capabilities.
void drop_privileges();

}  // namespace npu::test
