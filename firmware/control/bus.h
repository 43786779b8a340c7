// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace npu {

// System memory by bus address. Every pointer that the firmware has into it comes from find().
class Bus {
 public:
  // `address` and `memory` are aligned to a device page.
  void attach(uint64_t address, std::span<std::byte> memory) {
    regions_.push_back({address, memory});
  }

  // Null unless all the bytes lie in one region.
  std::byte* find(uint64_t address, uint64_t size) const {
    for (const auto& [start, memory] : regions_) {
      const uint64_t offset = address - start;
      if (address >= start && offset < memory.size() && size <= memory.size() - offset) {
        return memory.data() + offset;
      }
    }
    return nullptr;
  }

 private:
  struct Region {
    uint64_t address;
    std::span<std::byte> memory;
  };

  std::vector<Region> regions_;
};

}  // namespace npu
