// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include <npu/npu.hpp>

#include "tests/userspace/runtime/support/models.h"

namespace npu::test {

inline constexpr size_t kClients = 8;

using Tensors = std::vector<std::vector<std::byte>>;

struct Example {
  Tensors inputs;
  Tensors outputs;
};

// What one client does.
struct Workload {
  std::string name;
  ModelFile model;
  // Run in turn. No two have the same outputs, so that a stale result shows.
  std::vector<Example> examples;
  npu_priority priority = NPU_PRIORITY_NORMAL;
  size_t jobs_in_flight = 1;
  bool uses_buffers = false;
  // The examples are the steps of a sequence, from the initial state.
  bool recurrent = false;
};

// The outputs come from each model's definition. Those of the recurrent one are what the default
// device gives now, undisturbed.
std::array<Workload, kClients> make_workloads();

}  // namespace npu::test
