// SPDX-License-Identifier: MIT
#include "tests/fuzz/support/target.h"

#include <bit>
#include <cstdlib>
#include <cstring>

namespace npu::fuzz {

void expect(bool condition, std::string_view promise) {
  if (condition) return;
  print_to(stderr, "broken promise: {}\n", promise);
  std::abort();
}

Bytes copy_of(std::span<const uint8_t> bytes) {
  return Bytes::of(std::vector(bytes.begin(), bytes.end()));
}

size_t replace_input(std::span<const std::byte> bytes, uint8_t* data, size_t size,
                     size_t capacity) {
  if (bytes.empty() || bytes.size() > capacity) return size;
  std::memcpy(data, bytes.data(), bytes.size());
  return bytes.size();
}

size_t mutate_choices(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  if (seed % 4 != 0 && size > 1) return LLVMFuzzerMutate(data, size, capacity);
  // A new ending, since most changes alter the meaning of all that follows them anyway.
  const size_t kept = seed % 8 == 0 ? 0 : seed / 8 % (size + 1);
  std::ranges::copy(noise(seed, capacity - kept), data + kept);
  return capacity;
}

void change_numbers(std::span<uint8_t> bytes, Choices& choices) {
  const int64_t words = std::ssize(bytes) / 4;
  for (int64_t left = choices.between(1, 3); left > 0 && words > 0; --left) {
    uint8_t* place = &bytes[4 * choices.between(0, words - 1)];
    uint32_t word = 0;
    std::memcpy(&word, place, sizeof word);
    const auto in_one_byte =
        static_cast<uint32_t>(choices.between(1, 31) << choices.pick({0, 8, 16, 24}));
    word = choices.pick<uint32_t>({word + 1, word - 1, word ^ in_one_byte, 0,
                                   static_cast<uint32_t>(choices.between(-4, 12)),
                                   static_cast<uint32_t>(choices.between(0, 160)),
                                   static_cast<uint32_t>(choices.wild_integer()),
                                   std::bit_cast<uint32_t>(choices.wild_float())});
    std::memcpy(place, &word, sizeof word);
  }
}

}  // namespace npu::fuzz
