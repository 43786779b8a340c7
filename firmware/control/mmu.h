// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "firmware/control/bus.h"

namespace npu {

enum class Access { Read, Write };

// Walks one client's page tables. It keeps no translation.
class Mmu {
 public:
  Mmu(const Bus& bus, uint64_t root_table) : bus_(&bus), root_table_(root_table) {}

  // The memory behind a leading part of `size` > 0 bytes at `address`: as much as is in one piece
  // under one last-level table. Fails with DeviceFault if the first byte cannot be reached.
  std::span<std::byte> translate(uint64_t address, uint64_t size, Access access);

  uint64_t fault_address() const { return fault_address_; }

 private:
  const uint64_t* find_table(uint64_t bus_address, uint64_t address);
  std::byte* find_page(uint64_t entry, Access access) const;
  [[noreturn]] void fault(uint64_t address, std::string_view reason);

  const Bus* bus_;
  uint64_t root_table_;
  uint64_t fault_address_ = 0;
};

}  // namespace npu
