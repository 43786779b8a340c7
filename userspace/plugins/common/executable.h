// SPDX-License-Identifier: MIT
#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <npu/session.hpp>

#include "userspace/plugins/common/source_graph.h"

namespace npu::plugin {

// The device, and how to run on it.
struct Target {
  // From the options "device", "threads", "priority" and "timeout". Any other is an error.
  explicit Target(const std::map<std::string, std::string>& options);

  Device device;
  SessionOptions session;
};

// A partition, compiled and loaded for each of the input shapes that it has met lately. It serves
// one thread at a time.
class Executable {
 public:
  // `model` is compiled for the graph's own shapes. A partition with no outputs has none, and must
  // not be run.
  Executable(std::shared_ptr<const Target> target, std::shared_ptr<const SourceGraph> graph,
             Partition partition, Model model);

  const Partition& partition() const { return partition_; }

  // The calls below use these shapes from now on.
  void select(const std::vector<Extents>& input_shapes);
  // Selects the graph's own shapes for good, and lets go of the graph.
  void fix_shapes();

  TensorInfo output(size_t index) const { return variants_.front().model.output(index); }
  const ModelSession& session() const { return variants_.front().session; }

 private:
  struct Variant {
    std::vector<Extents> input_shapes;
    Model model;
    ModelSession session;
  };

  std::shared_ptr<const Target> target_;
  std::shared_ptr<const SourceGraph> graph_;
  Partition partition_;
  // The one that was selected last comes first.
  std::list<Variant> variants_;
};

}  // namespace npu::plugin
