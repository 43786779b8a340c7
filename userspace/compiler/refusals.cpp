// SPDX-License-Identifier: MIT
#include "userspace/compiler/refusals.h"

#include "base/text.h"

namespace npu {
namespace {

// Keeps a report readable, and its size in proportion, whatever a file calls its nodes.
std::string abridged(std::string_view text, size_t limit) {
  return text.size() <= limit ? printable(text) : printable(text.substr(0, limit)) + "...";
}

}  // namespace

void Refusals::add(size_t index, std::string_view name, std::string_view source_operator,
                   const Failure& reason) {
  if (count_++ == 0) code_ = reason.code();
  lines_ += formatted("\nnode {} '{}' ({}): {}", index, abridged(name, 200),
                      abridged(source_operator, 100), abridged(reason.what(), 600));
}

void Refusals::require_none() const {
  require(empty(), code_, "{} of the model's nodes cannot run:{}", count_, lines_);
}

}  // namespace npu
