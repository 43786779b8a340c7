// SPDX-License-Identifier: MIT
#include "userspace/plugins/common/placement.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace npu::plugin {
namespace {

using Kind = SourceGraph::Value::Kind;
constexpr int kNobody = -1;

// The lines "node 3 'name' (Operator): reason" of a compiler error, by position in the file.
std::map<size_t, std::string> refused_nodes(const Error& error) {
  constexpr std::string_view kStart = "node ";
  std::map<size_t, std::string> refused;
  std::istringstream lines(error.what());
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(kStart)) continue;
    size_t position = 0;
    const char* end = line.data() + line.size();
    const std::string_view rest(std::from_chars(line.data() + kStart.size(), end, position).ptr,
                                end);
    if (rest.starts_with(" '")) refused.emplace(position, rest.substr(1));
  }
  return refused;
}

// Compiles the partitions, takes out the nodes that are refused, and starts again until all
// compile. A cut can cost further nodes, as what was known across it becomes an input.
class Planner {
 public:
  Planner(const SourceGraph& graph, const Grouping& grouping)
      : graph_(graph),
        grouping_(grouping),
        count_(static_cast<int>(graph.nodes.size())),
        producers_(graph.values.size(), kNobody),
        readers_(graph.values.size()),
        refusals_(count_) {
    for (int node = 0; node < count_; ++node) {
      const SourceGraph::Node& source = graph.nodes[node];
      for (const int value : source.inputs) readers_[value].push_back(node);
      for (const int value : source.outputs) producers_[value] = node;
      if (!source.obstacle.empty()) refuse(node, source.obstacle);
    }
  }

  std::vector<Partition> settle() {
    for (;;) {
      refuse_readers_of_erratic_shapes();
      choose_nodes();
      std::vector<Partition> partitions;
      bool compiled = true;
      for (Indices& members : grouping_ ? grouping_(chosen()) : fewest_groups()) {
        partitions.push_back(partition_of(std::move(members)));
        compiled &= try_out(partitions.back());
      }
      if (compiled) return partitions;
    }
  }

  Model take_model(const Partition& partition) {
    return std::move(models_[{partition.nodes, partition.outputs}]);
  }

  Indices chosen() const {
    Indices nodes;
    for (int node = 0; node < count_; ++node) {
      if (on_device_[node]) nodes.push_back(node);
    }
    return nodes;
  }

  std::string reasons() const {
    std::string lines;
    for (int node = 0; node < count_; ++node) {
      if (on_device_[node]) continue;
      lines += formatted(
          "\n  node {} {}", graph_.nodes[node].number,
          is_refused(node) ? refusals_[node] : describe(node, "the framework needs its constant"));
    }
    return lines;
  }

 private:
  bool is_refused(int node) const { return !refusals_[node].empty(); }
  void refuse(int node, std::string_view reason) { refusals_[node] = describe(node, reason); }
  std::string describe(int node, std::string_view reason) const {
    const SourceGraph::Node& source = graph_.nodes[node];
    return printable(formatted("'{}' ({}): {}", source.name, source.type, reason));
  }

  // A program has fixed shapes, so one whose inputs' shapes follow the data would be compiled anew
  // for most runs.
  void refuse_readers_of_erratic_shapes() {
    std::vector<bool> erratic(graph_.values.size());
    const auto is_open = [&](int value) { return graph_.values[value].open_shape; };
    for (int node = 0; node < count_; ++node) {
      const SourceGraph::Node& source = graph_.nodes[node];
      const bool reads_erratic =
          std::ranges::any_of(source.inputs, [&](int value) -> bool { return erratic[value]; });
      if (reads_erratic && !is_refused(node)) refuse(node, "an input's shape depends on the data");
      if (!is_refused(node)) continue;
      const bool unexplained = reads_erratic || std::ranges::none_of(source.inputs, is_open);
      for (const int value : source.outputs) {
        erratic[value] = source.shape_follows_data || (unexplained && is_open(value));
      }
    }
  }

  bool is_folded(int value) const {
    return producers_[value] != kNobody && folds_[producers_[value]];
  }

  Indices readers_of(int node) const {
    Indices all;
    for (const int value : graph_.nodes[node].outputs) {
      all.insert(all.end(), readers_[value].begin(), readers_[value].end());
    }
    return all;
  }

  // A node that computes a constant is copied into every partition that needs it. The framework
  // keeps it if it needs the constant too.
  void choose_nodes() {
    folds_.assign(count_, false);
    on_device_.assign(count_, false);
    for (int node = 0; node < count_; ++node) {
      folds_[node] =
          !is_refused(node) && std::ranges::all_of(graph_.nodes[node].inputs, [&](int value) {
            return graph_.values[value].kind == Kind::Constant || is_folded(value);
          });
    }
    const auto is_output = [&](int value) { return graph_.values[value].is_output; };
    for (int node = count_ - 1; node >= 0; --node) {
      const Indices readers = readers_of(node);
      on_device_[node] = folds_[node]
                             ? !readers.empty() && all_on_device(readers) &&
                                   std::ranges::none_of(graph_.nodes[node].outputs, is_output)
                             : !is_refused(node);
    }
  }

  bool all_on_device(const Indices& nodes) const {
    return std::ranges::all_of(nodes, [&](int node) -> bool { return on_device_[node]; });
  }

  // A node's stage counts the returns from the device on the worst path to it. In each stage the
  // framework's nodes run first, and then one partition.
  std::vector<Indices> fewest_groups() {
    Indices stages(count_);
    for (int node = 0; node < count_; ++node) {
      for (const int value : graph_.nodes[node].inputs) {
        const int producer = producers_[value];
        if (producer == kNobody) continue;
        const bool returns = on_device_[producer] && !on_device_[node];
        stages[node] = std::max(stages[node], stages[producer] + (returns ? 1 : 0));
      }
    }
    std::map<int, Indices> by_stage;
    for (int node = count_ - 1; node >= 0; --node) {
      if (!on_device_[node]) continue;
      if (folds_[node] || graph_.nodes[node].follows_readers) {
        const Indices readers = readers_of(node);
        std::set<int> later;
        for (const int reader : readers) later.insert(stages[reader]);
        if (!readers.empty() && all_on_device(readers)) stages[node] = *later.begin();
        // No partition hands a constant on, so one that several need stays outside them all.
        if (folds_[node]) on_device_[node] = all_on_device(readers) && later.size() == 1;
      }
      if (on_device_[node]) by_stage[stages[node]].push_back(node);
    }
    std::vector<Indices> groups;
    groups.reserve(by_stage.size());
    for (auto& [stage, members] : by_stage) groups.push_back(std::move(members));
    return groups;
  }

  Partition partition_of(Indices members) const {
    std::ranges::sort(members);
    std::set<int> nodes(members.begin(), members.end());
    std::set<int> inputs;
    for (Indices waiting = members; !waiting.empty();) {
      const int node = waiting.back();
      waiting.pop_back();
      for (const int value : graph_.nodes[node].inputs) {
        if (nodes.contains(producers_[value])) continue;
        if (is_folded(value)) {
          nodes.insert(producers_[value]);
          waiting.push_back(producers_[value]);
        } else if (graph_.values[value].kind == Kind::Computed) {
          inputs.insert(value);
        }
      }
    }
    Indices outputs;
    const auto is_outside = [&](int node) { return !nodes.contains(node); };
    for (const int node : members) {
      if (folds_[node]) continue;
      for (const int value : graph_.nodes[node].outputs) {
        if (graph_.values[value].is_output || std::ranges::any_of(readers_[value], is_outside)) {
          outputs.push_back(value);
        }
      }
    }
    return {std::move(members),
            {nodes.begin(), nodes.end()},
            {inputs.begin(), inputs.end()},
            std::move(outputs)};
  }

  Model compile(const Partition& partition) const {
    return graph_.compile(partition, graph_.shapes_of(partition.inputs));
  }

  // If it gives false, it has refused at least one more node.
  bool try_out(const Partition& partition) {
    Model& model = models_[{partition.nodes, partition.outputs}];
    if (model || partition.outputs.empty()) return true;
    try {
      model = compile(partition);
      return true;
    } catch (const Error& error) {
      const std::map<size_t, std::string> refused = refused_nodes(error);
      for (const auto& [position, line] : refused) refusals_[partition.nodes.at(position)] = line;
      if (refused.empty() && !refuse_those_that_fail_alone(partition.members)) {
        for (const int node : partition.members) refuse(node, error.what());
      }
      return false;
    }
  }

  // For an error that names no node, as that for an input's type.
  bool refuse_those_that_fail_alone(const Indices& nodes) {
    bool found = false;
    for (const int node : nodes) {
      Partition alone = partition_of({node});
      alone.outputs = graph_.nodes[node].outputs;
      try {
        compile(alone);
      } catch (const Error& error) {
        if (!refused_nodes(error).empty()) continue;
        refuse(node, error.what());
        found = true;
      }
    }
    return found;
  }

  const SourceGraph& graph_;
  const Grouping& grouping_;
  const int count_;
  // By value.
  Indices producers_;
  std::vector<Indices> readers_;
  // By node.
  std::vector<std::string> refusals_;
  std::vector<bool> folds_;
  std::vector<bool> on_device_;
  // By a partition's nodes and outputs.
  std::map<std::pair<Indices, Indices>, Model> models_;
};

}  // namespace

Placement place(const std::shared_ptr<const SourceGraph>& graph,
                const std::shared_ptr<const Target>& target, const Grouping& grouping) {
  Planner planner(*graph, grouping);
  Placement placement;
  size_t programs = 0;
  for (Partition& partition : planner.settle()) {
    Model model = planner.take_model(partition);
    if (model) ++programs;
    placement.executables.push_back(
        std::make_unique<Executable>(target, graph, std::move(partition), std::move(model)));
  }
  const size_t placed = planner.chosen().size();
  const npu_device_info& device = target->device.info();
  placement.complete = placed == graph->nodes.size();
  placement.report = formatted("npu: {} of {} nodes run on {} ({}), in {} partition{}{}", placed,
                               graph->nodes.size(), device.name, device.isa, programs,
                               programs == 1 ? "" : "s", planner.reasons());
  return placement;
}

}  // namespace npu::plugin
