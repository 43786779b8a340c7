// SPDX-License-Identifier: MIT
#pragma once

#include <drm/npu_accel.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/unique_fd.h"

namespace npu::ioctl_tool {

// What the command line says about one step. An id that is left out means the newest of its kind.
struct Step {
  std::optional<uint32_t> buffer;
  std::optional<uint32_t> queue;
  std::optional<uint32_t> program;
  std::optional<uint64_t> sequence;
  uint64_t size = 0;
  uint64_t memory = uint64_t{64} << 20;
  bool read_only = false;
  std::string kind;
  std::string file;
  std::vector<uint32_t> reads;
  std::vector<uint32_t> writes;
  uint32_t busy_us = 0;
  uint32_t timeout_us = 0;
  std::optional<uint32_t> wait_ms;
  uint32_t count = 1000;
};

// One open file of the device. Each step makes its ioctl, and prints the answer.
class Client {
 public:
  explicit Client(const std::string& node);

  void query(const Step& step);
  void create_buffer(const Step& step);
  void describe_buffer(const Step& step);
  void close_buffer(const Step& step);
  void create_queue(const Step& step);
  void describe_queue(const Step& step);
  void destroy_queue(const Step& step);
  void load_program(const Step& step);
  void unload_program(const Step& step);
  void submit(const Step& step);
  void wait(const Step& step);
  void cancel(const Step& step);
  void ping(const Step& step);
  void measure_round_trips(const Step& step);

 private:
  template <class Argument>
  Argument call(const char* name, unsigned long request, Argument argument) const;
  template <class Answer>
  Answer ask(uint32_t type) const;
  uint64_t submit_job(uint32_t queue, const drm_npu_job& job) const;
  void print_device() const;
  void print_limits() const;
  void print_usage() const;

  UniqueFd file_;
  uint32_t buffer_ = 0;
  uint32_t queue_ = 0;
  uint32_t program_ = 0;
  uint64_t sequence_ = 0;
};

}  // namespace npu::ioctl_tool
