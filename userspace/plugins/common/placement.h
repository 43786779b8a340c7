// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "userspace/plugins/common/executable.h"

namespace npu::plugin {

struct Placement {
  std::vector<std::unique_ptr<Executable>> executables;
  bool complete = false;
  // A summary, and a line with the reason for each node that stays in the framework.
  std::string report;
};

// Divides the given nodes into those that a framework will replace together.
using Grouping = std::function<std::vector<Indices>(const Indices& nodes)>;

// Puts every node that compiles on the device. With no grouping, it forms the fewest partitions.
Placement place(const std::shared_ptr<const SourceGraph>& graph,
                const std::shared_ptr<const Target>& target, const Grouping& grouping = {});

}  // namespace npu::plugin
