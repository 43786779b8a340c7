// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/error.h"

namespace npu {

// Collects the nodes that an importer cannot take, so that one error lists them all.
class Refusals {
 public:
  // Adds the line "node 3 'name' (Operator): reason". The reason gives the limit and the value.
  void add(size_t index, std::string_view name, std::string_view source_operator,
           const Failure& reason);
  bool empty() const { return count_ == 0; }
  // Fails, with the first node's code, unless empty.
  void require_none() const;

 private:
  Code code_ = Code::Unsupported;
  size_t count_ = 0;
  std::string lines_;
};

}  // namespace npu
