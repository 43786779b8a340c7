// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <string>
#include <string_view>

namespace npu::vm {

// Watches the guest kernel's messages for a complaint, and keeps the lines that explain it.
class Console {
 public:
  void add(const std::string& line) {
    if (complaint_.empty() && is_complaint(line)) complaint_ = line;
    if (complaint_.empty() && lines_.size() == kLinesBefore) lines_.pop_front();
    if (lines_.size() < kLinesInAll) lines_.push_back(line);
  }

  // The first line of the first complaint, or nothing.
  const std::string& complaint() const { return complaint_; }
  // The lines around that, or else the newest.
  const std::deque<std::string>& lines() const { return lines_; }

 private:
  static constexpr size_t kLinesBefore = 100;
  static constexpr size_t kLinesInAll = 500;

  static bool is_complaint(std::string_view line) {
    // Each follows the time stamp. The last two, for x86-64 and arm64, catch what the others do not
    // name.
    constexpr std::array kMarkers{
        "] WARNING: ",    "] BUG",        "] kernel BUG",   "] Oops",        "] UBSAN: ",
        "] Kernel panic", "] INFO: task", "] INFO: trying", "] Call Trace:", "] Call trace:"};
    return std::ranges::any_of(kMarkers, [&](const char* marker) { return line.contains(marker); });
  }

  std::string complaint_;
  std::deque<std::string> lines_;
};

}  // namespace npu::vm
