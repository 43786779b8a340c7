// SPDX-License-Identifier: MIT
#pragma once

#include <npu_device.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "firmware/program/executable.h"
#include "firmware/program/job_arguments.h"

namespace npu::test {

using Data = std::vector<std::byte>;

// The driver's side of the device contract, with one address space, in plain memory.
class MockDriver {
 public:
  enum class Pages { Contiguous, Scattered };

  // `ram` is zeroed and lies at `bus_address`. `advance` gives the device a chance to work.
  MockDriver(npu_work& work, std::span<std::byte> ram, uint64_t bus_address,
             std::function<void()> advance);

  // Maps a copy of `contents`, with an unmapped page after it.
  npu_range map(const Data& contents, uint32_t flags, Pages pages = Pages::Scattered,
                uint64_t offset = 0);
  Data read(const npu_range& range);
  // The last-level entry for a device address.
  uint64_t& entry(uint64_t address);
  // The part of the RAM that holds tables and buffers.
  std::span<std::byte> used_ram() const { return ram_.first(used_bytes_); }

  npu_command command(uint32_t opcode, const std::vector<npu_range>& ranges = {},
                      std::span<const std::byte> arguments = {});
  npu_command nop(uint32_t busy_us = 0, uint32_t priority = NPU_PRIORITY_NORMAL);
  npu_command prepare(uint32_t slot);
  npu_command run(uint32_t slot, const std::vector<npu_range>& ranges,
                  const JobArguments& arguments);

  // Fills a slot, with just the reservation that the program needs.
  npu_program_slot& load(uint32_t slot, const Program& program, const Target& target);
  void unload(uint32_t slot);

  // Returns the command's number on its ring.
  uint32_t submit(const npu_command& command, uint32_t ring = 0);
  bool completed(uint32_t number, uint32_t ring = 0) const;
  // Fails if the command does not complete.
  npu_completion wait(uint32_t number, uint32_t ring = 0);
  npu_completion execute(const npu_command& command) { return wait(submit(command)); }
  // What a driver does between stopping one worker and starting the next.
  void clear_rings();

 private:
  uint64_t allocate_page();
  std::byte* memory(uint64_t bus_address) const;
  std::byte& byte_at(uint64_t address);

  npu_work& work_;
  std::span<std::byte> ram_;
  uint64_t bus_address_;
  std::function<void()> advance_;
  uint64_t used_bytes_ = 0;
  uint64_t root_table_;
  // Just below the end of a middle table, so that early buffers cross tables of both levels.
  uint64_t next_address_ = (uint64_t{1} << 30) - 2 * NPU_PAGE_SIZE;
  uint64_t loads_ = 0;
};

// uint8 "pixels" -> "inverted", each 255 less the input, an odd number of times over.
Program inverting_program(const Shape& shape, int layers = 1);
// float32 [1,1,16] -> [1,1,4], with recurrent state.
Program stateful_program();
// int32 [1] -> uint8 [1] from a table of 4. A larger index fails the job.
Program indexing_program();

}  // namespace npu::test
