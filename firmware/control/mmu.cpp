// SPDX-License-Identifier: MIT
#include "firmware/control/mmu.h"

#include <npu_device.h>

#include <algorithm>

#include "base/error.h"
#include "firmware/control/shared_field.h"

namespace npu {
namespace {

// Level 0 is the last.
size_t table_index(uint64_t address, int level) {
  return (address >> (NPU_PAGE_SHIFT + level * NPU_TABLE_SHIFT)) % NPU_TABLE_ENTRIES;
}

bool permits(uint64_t entry, Access access) {
  const uint64_t needed = NPU_PTE_VALID | (access == Access::Write ? NPU_PTE_WRITABLE : 0);
  return (entry & needed) == needed;
}

}  // namespace

std::span<std::byte> Mmu::translate(uint64_t address, uint64_t size, Access access) {
  if (address >> NPU_ADDRESS_BITS != 0) fault(address, "it is past the address space");
  const uint64_t* table = find_table(root_table_, address);
  for (int level = NPU_TABLE_LEVELS - 1; level > 0; --level) {
    const uint64_t entry = load_shared(table[table_index(address, level)]);
    if (!permits(entry, Access::Read)) fault(address, "it is not mapped");
    table = find_table(entry & NPU_PTE_ADDRESS_MASK, address);
  }

  const size_t index = table_index(address, 0);
  const uint64_t entry = load_shared(table[index]);
  if (!permits(entry, Access::Read)) fault(address, "it is not mapped");
  if (!permits(entry, access)) fault(address, "it is read-only");
  std::byte* page = find_page(entry, access);
  if (page == nullptr) fault(address, "its page is outside system memory");

  std::byte* first = page + address % NPU_PAGE_SIZE;
  uint64_t length = NPU_PAGE_SIZE - address % NPU_PAGE_SIZE;
  for (size_t next = index + 1; length < size && next < NPU_TABLE_ENTRIES; ++next) {
    if (find_page(load_shared(table[next]), access) != first + length) break;
    length += NPU_PAGE_SIZE;
  }
  return {first, std::min(length, size)};
}

const uint64_t* Mmu::find_table(uint64_t bus_address, uint64_t address) {
  const std::byte* table = bus_->find(bus_address, NPU_PAGE_SIZE);
  if (table == nullptr || bus_address % NPU_PAGE_SIZE != 0) {
    fault(address, "its page table is not a page of system memory");
  }
  return reinterpret_cast<const uint64_t*>(table);
}

std::byte* Mmu::find_page(uint64_t entry, Access access) const {
  return permits(entry, access) ? bus_->find(entry & NPU_PTE_ADDRESS_MASK, NPU_PAGE_SIZE) : nullptr;
}

void Mmu::fault(uint64_t address, std::string_view reason) {
  fault_address_ = address;
  fail(Code::DeviceFault, "DMA fault at device address {:#x}: {}", address, reason);
}

}  // namespace npu
