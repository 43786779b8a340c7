// SPDX-License-Identifier: MIT
#pragma once

#include <npu_device.h>

#include <array>
#include <cstdint>
#include <memory>

#include "firmware/control/description.h"
#include "firmware/control/loaded_program.h"
#include "firmware/control/memory_budget.h"

namespace npu {

// The prepared programs behind the driver's slots, and the device memory that they share.
class ProgramTable {
  struct Entry {
    std::unique_ptr<LoadedProgram> program;
    bool in_use = false;
  };

 public:
  // One command's hold on a slot. Whatever the driver does meanwhile, the program stays.
  class Use {
   public:
    // No other use of the slot may exist. Fails for one that is empty.
    Use(ProgramTable& table, uint32_t index);
    Use(const Use&) = delete;
    ~Use();

    bool prepared() const { return entry_.program != nullptr; }
    void prepare(Dma& dma, Pacer& pacer);
    LoadedProgram& program() const { return *entry_.program; }
    // Takes staging memory from idle programs if there is no other.
    void provide_staging(uint64_t bytes);

   private:
    ProgramTable& table_;
    uint32_t index_;
    npu_program_slot slot_;
    Entry& entry_;
  };

  ProgramTable(const npu_work& work, const DeviceDescription& device);

  // The most memory that the programs of such a device take, staging included.
  static uint64_t memory_limit(const DeviceDescription& device);

  // Frees the programs that the driver has unloaded since the last call.
  void drop_unloaded();
  // What the commands that name a slot exclude each other by; null if there is no such slot.
  const void* exclusion_key(uint32_t index) const;

 private:
  void drop_if_unloaded(uint32_t index);

  const npu_work& work_;
  DeviceDescription device_;
  uint32_t unloads_ = 0;
  MemoryBudget memory_;
  // Apart from the programs' memory, so that no job can take what a load has reserved.
  MemoryBudget staging_;
  std::array<Entry, NPU_PROGRAM_SLOTS> entries_;
};

}  // namespace npu
