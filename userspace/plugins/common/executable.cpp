// SPDX-License-Identifier: MIT
#include "userspace/plugins/common/executable.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace npu::plugin {
namespace {

// Each holds its own packed weights on the device.
constexpr size_t kMostVariants = 8;

template <class Number>
Number positive(const std::string& name, const std::string& text, std::string_view kind) {
  constexpr Number kLargest = 1'000'000;
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(end == text.data() + text.size() && number > 0 && number <= kLargest,
          Code::InvalidArgument, "the option '{}' must be a positive {}, but is '{}'", name, kind,
          printable(text));
  return number;
}

npu_priority priority_named(const std::string& text) {
  if (text == "low") return NPU_PRIORITY_LOW;
  if (text == "high") return NPU_PRIORITY_HIGH;
  require(text == "normal", Code::InvalidArgument,
          "the option 'priority' must be low, normal or high, but is '{}'", printable(text));
  return NPU_PRIORITY_NORMAL;
}

}  // namespace

Target::Target(const std::map<std::string, std::string>& options) {
  std::string device_name;
  for (const auto& [name, text] : options) {
    if (name == "device") {
      device_name = text;
    } else if (name == "threads") {
      session.threads = positive<uint32_t>(name, text, "whole number");
    } else if (name == "priority") {
      session.priority = priority_named(text);
    } else if (name == "timeout") {
      const std::chrono::duration<double> limit(positive<double>(name, text, "number of seconds"));
      session.timeout = std::chrono::ceil<Duration>(limit);
    } else {
      fail(Code::InvalidArgument, "there is no option '{}'; docs/frameworks.md lists them",
           printable(name));
    }
  }
  device = Device::open(device_name);
}

Executable::Executable(std::shared_ptr<const Target> target,
                       std::shared_ptr<const SourceGraph> graph, Partition partition, Model model)
    : target_(std::move(target)), graph_(std::move(graph)), partition_(std::move(partition)) {
  variants_.push_back({graph_->shapes_of(partition_.inputs), std::move(model)});
}

void Executable::select(const std::vector<Extents>& input_shapes) {
  const auto found = std::ranges::find(variants_, input_shapes, &Variant::input_shapes);
  if (found != variants_.end()) {
    variants_.splice(variants_.begin(), variants_, found);
  } else {
    try {
      require(graph_ != nullptr, Code::InvalidArgument, "the model declares other shapes");
      variants_.push_front({input_shapes, graph_->compile(partition_, input_shapes)});
    } catch (const std::runtime_error& error) {
      fail(Code::Unsupported, "the device cannot take inputs of the shapes {}: {}", input_shapes,
           error.what());
    }
    if (variants_.size() > kMostVariants) variants_.pop_back();
  }
  Variant& variant = variants_.front();
  if (!variant.session) {
    variant.session = ModelSession(variant.model, target_->device, target_->session);
  }
}

void Executable::fix_shapes() {
  select(graph_->shapes_of(partition_.inputs));
  graph_.reset();
}

}  // namespace npu::plugin
