// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <npu/model.hpp>

namespace npu::plugin {

using Extents = std::vector<int64_t>;
// Positions in SourceGraph::nodes or SourceGraph::values.
using Indices = std::vector<int>;

// Nodes that run as one program on the device.
struct Partition {
  // Those that the framework gives up.
  Indices members;
  // The members, and all nodes that compute constants for them, in the graph's order.
  Indices nodes;
  Indices inputs;
  Indices outputs;
};

// A framework's graph. It writes any part of itself as a model file, and libnpu's importer decides
// what that means and whether it runs, so no plug-in knows an operator's semantics or limits.
class SourceGraph {
 public:
  struct Value {
    enum class Kind { Computed, Constant, State };
    Kind kind = Kind::Computed;
    // What nodes are tried with. Where `open_shape` is set, it is only a likely one.
    Extents shape;
    bool open_shape = false;
    bool is_output = false;
  };

  struct Node {
    int64_t number = 0;  // the framework's own
    std::string name;
    std::string type;
    // Without those that are absent.
    Indices inputs;
    Indices outputs;
    // The extents of its results depend on its inputs' elements.
    bool shape_follows_data = false;
    // It is best run together with its readers.
    bool follows_readers = false;
    // Why it cannot even be written; empty if it can.
    std::string obstacle;
  };

  virtual ~SourceGraph() = default;

  // The file's nodes, inputs and outputs are the partition's, in the same order.
  virtual Model compile(const Partition& partition,
                        const std::vector<Extents>& input_shapes) const = 0;

  std::vector<Extents> shapes_of(const Indices& ids) const {
    std::vector<Extents> shapes;
    shapes.reserve(ids.size());
    for (const int id : ids) shapes.push_back(values[id].shape);
    return shapes;
  }

  // Each after those that it reads.
  std::vector<Node> nodes;
  std::vector<Value> values;
};

}  // namespace npu::plugin
