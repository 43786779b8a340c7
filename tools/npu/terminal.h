// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Text for people.
namespace npu::command {

// Both make the text printable; an error keeps its line breaks.
void print_line(std::string_view text = {});
void print_error(std::string_view message);
// Fails if anything printed could not be written.
void flush_output();

std::string join(std::span<const std::string> parts, std::string_view separator);
// "[1,224,224,3]"
std::string list_text(std::span<const int64_t> numbers);
// "1.5 MiB", "300 M" and "12.3 ms".
std::string bytes_text(uint64_t bytes);
std::string count_text(double count);
std::string time_text(double microseconds);
std::string percent_text(double share);

class Table {
 public:
  // A heading that starts with '>' aligns its column to the right.
  explicit Table(std::vector<std::string> headings);
  void add(std::vector<std::string> cells);
  void print() const;

 private:
  std::vector<bool> to_the_right_;
  std::vector<std::vector<std::string>> rows_;
};

// A bar on standard error, if that is a terminal and there is more than one item.
class Progress {
 public:
  explicit Progress(size_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { hide(); }

  void show(size_t done) const;
  // Call this before printing.
  void hide() const;

 private:
  size_t total_;
  bool visible_;
};

}  // namespace npu::command
