// SPDX-License-Identifier: MIT
#include "tests/fuzz/support/choices.h"

#include <cfloat>
#include <cmath>
#include <random>

namespace npu::fuzz {
namespace {

constexpr int kWildOdds = 85;

}  // namespace

uint64_t Choices::bits(int bytes) {
  uint64_t value = 0;
  for (int index = 0; index < bytes && !exhausted(); ++index) {
    value |= uint64_t{bytes_.front()} << 8 * index;
    bytes_ = bytes_.subspan(1);
  }
  return value;
}

int64_t Choices::between(int64_t lowest, int64_t highest) {
  if (highest <= lowest) return lowest;
  const uint64_t count = highest - lowest + 1;
  return lowest + static_cast<int64_t>(bits(count <= 256 ? 1 : 4) % count);
}

int64_t Choices::wild_integer() {
  const uint64_t power = uint64_t{1}
                         << pick({0, 3, 7, 8, 12, 15, 16, 20, 24, 28, 30, 31, 32, 62, 63});
  return static_cast<int64_t>((coin() ? -power : power) + between(-1, 1));
}

float Choices::wild_float() {
  return pick({0.0F, -0.0F, -1.0F, 1e-45F, FLT_MIN, 1e-20F, 1e-9F, 0x1p-15F, 0x1p-9F, 1e4F, 1e9F,
               1e20F, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN});
}

int64_t Choices::usually(int64_t lowest, int64_t highest) {
  return one_in(kWildOdds) ? wild_integer() : between(lowest, highest);
}

float Choices::real(float lowest, float highest) {
  if (one_in(16)) return wild_float();
  return std::lerp(lowest, highest, static_cast<float>(bits(1)) / 256);
}

std::vector<uint8_t> noise(uint32_t seed, size_t size) {
  std::minstd_rand random(seed);
  std::vector<uint8_t> bytes(size);
  for (uint8_t& byte : bytes) byte = random() >> 11;
  return bytes;
}

}  // namespace npu::fuzz
