// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "firmware/control/mmu.h"
#include "firmware/program/pacer.h"

namespace npu {

// Moves one command's bytes, and yields as it goes. Everything here fails as the MMU does.
class Dma {
 public:
  Dma(Mmu& mmu, Pacer& pacer) : mmu_(mmu), pacer_(pacer) {}

  void gather(uint64_t address, std::span<std::byte> destination);
  void scatter(std::span<const std::byte> source, uint64_t address);
  void copy(uint64_t source, uint64_t destination, uint64_t size);
  // The memory of `size` > 0 bytes at `address` if it is in one piece, else null.
  std::byte* find_whole(uint64_t address, uint64_t size, Access access);

 private:
  std::span<std::byte> next_piece(uint64_t address, uint64_t size, Access access);
  void pace(uint64_t bytes);

  Mmu& mmu_;
  Pacer& pacer_;
  uint64_t unpaced_bytes_ = 0;
};

}  // namespace npu
