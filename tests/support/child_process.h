// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "base/unique_fd.h"

namespace npu::test {

inline constexpr int kPatienceMs = 30'000;

// Fails if `condition` stays false for a long time.
void await(const std::function<bool()>& condition);
std::string file_text(const std::string& path);

// A running program, which is killed at the end if need be. The first argument names it.
class ChildProcess {
 public:
  explicit ChildProcess(std::vector<std::string> arguments);
  ChildProcess(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t id() const { return id_; }
  // The exit status, or 128 plus a signal's number.
  int wait();
  // Standard output and standard error so far.
  std::string output() const;

 private:
  UniqueFd output_;
  pid_t id_ = 0;
};

// Runs a program to its end, and expects `status` of it.
std::string output_of(std::vector<std::string> arguments, int status = 0);

testing::AssertionResult holds(const std::string& text, std::string_view fragment);

}  // namespace npu::test
