// SPDX-License-Identifier: MIT
#include "firmware/control/dma.h"

#include <algorithm>
#include <cstring>

namespace npu {
namespace {

// About 100 us of copying into pages that have not been touched yet.
constexpr uint64_t kTileBytes = 128 << 10;
// Looking a page up takes about as long as copying this fraction of it.
constexpr uint64_t kWalkDivisor = 64;

}  // namespace

void Dma::gather(uint64_t address, std::span<std::byte> destination) {
  for (uint64_t done = 0; done < destination.size();) {
    const auto piece = next_piece(address + done, destination.size() - done, Access::Read);
    std::memcpy(destination.data() + done, piece.data(), piece.size());
    done += piece.size();
    pace(piece.size());
  }
}

void Dma::scatter(std::span<const std::byte> source, uint64_t address) {
  for (uint64_t done = 0; done < source.size();) {
    const auto piece = next_piece(address + done, source.size() - done, Access::Write);
    // In a copy both sides are system memory, and page tables can make them overlap.
    std::memmove(piece.data(), source.data() + done, piece.size());
    done += piece.size();
    pace(piece.size());
  }
}

void Dma::copy(uint64_t source, uint64_t destination, uint64_t size) {
  for (uint64_t done = 0; done < size;) {
    const auto piece = next_piece(source + done, size - done, Access::Read);
    scatter(piece, destination + done);
    done += piece.size();
  }
}

std::byte* Dma::find_whole(uint64_t address, uint64_t size, Access access) {
  const std::span<std::byte> first = mmu_.translate(address, size, access);
  for (uint64_t done = first.size(); done < size;) {
    const std::span<std::byte> piece = mmu_.translate(address + done, size - done, access);
    if (piece.data() != first.data() + done) return nullptr;
    done += piece.size();
    pace(piece.size() / kWalkDivisor);
  }
  return first.data();
}

std::span<std::byte> Dma::next_piece(uint64_t address, uint64_t size, Access access) {
  return mmu_.translate(address, std::min(size, kTileBytes), access);
}

void Dma::pace(uint64_t bytes) {
  unpaced_bytes_ += bytes;
  if (unpaced_bytes_ < kTileBytes) return;
  unpaced_bytes_ = 0;
  pacer_.yield();
}

}  // namespace npu
