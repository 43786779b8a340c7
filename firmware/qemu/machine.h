// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace npu {

// The QEMU machine that npu-device attaches to. ivshmem does not tell a device where RAM is, so the
// arguments and the RAM table are made together.

// Guest-physical memory, and where it lies in the file that backs the guest's RAM.
struct RamRegion {
  uint64_t address = 0;
  uint64_t file_offset = 0;
  uint64_t size = 0;
};

// QEMU's machines for x86-64 and for arm64.
enum class Board { Q35, Virt };

// These fail unless `ram_size` is a whole number of MiB.
std::vector<RamRegion> board_ram_table(Board board, uint64_t ram_size);
// They leave out -smp, whose maxcpus must be at least 2 or QEMU drops the guest's barriers.
std::vector<std::string> board_arguments(Board board, std::string_view ram_file, uint64_t ram_size);

// The device gets the id npu<index>, and a root port of its own so that it can be unplugged.
std::vector<std::string> qemu_device_arguments(std::string_view socket, int index);

// Doubles the commas in a value inside a QEMU option.
std::string escape_qemu_value(std::string_view value);

}  // namespace npu
