// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

namespace npu::fuzz {

// Reads a fuzzer's input as a series of decisions. Past its end, each is the first alternative.
class Choices {
 public:
  explicit Choices(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool exhausted() const { return bytes_.empty(); }

  uint64_t bits(int bytes);
  int64_t between(int64_t lowest, int64_t highest);
  bool one_in(int count) { return between(1, count) == count; }
  bool coin() { return one_in(2); }

  template <class Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }
  // Of a FlatBuffers enum.
  template <class Enum>
  Enum any() {
    return static_cast<Enum>(usually(0, static_cast<int64_t>(Enum::MAX)));
  }

  // Numbers at which arithmetic tends to go wrong.
  int64_t wild_integer();
  float wild_float();
  // These are wild now and then.
  int64_t usually(int64_t lowest, int64_t highest);
  float real(float lowest, float highest);

 private:
  std::span<const uint8_t> bytes_;
};

// Bytes for Choices, where a mutator has only a seed.
std::vector<uint8_t> noise(uint32_t seed, size_t size);

}  // namespace npu::fuzz
