// SPDX-License-Identifier: MIT
#include "firmware/control/program_table.h"

#include <algorithm>

#include "base/error.h"
#include "firmware/control/shared_field.h"

namespace npu {
namespace {

uint64_t staging_limit(const DeviceDescription& device) {
  return device.memory_bytes / 2;
}

npu_program_slot read_slot(const npu_work& work, uint32_t index) {
  require(index < NPU_PROGRAM_SLOTS, Code::InvalidArgument, "there is no program slot {}", index);
  const npu_program_slot slot = copy_shared(work.programs[index]);
  require(slot.id != 0, Code::InvalidArgument, "program slot {} is empty", index);
  return slot;
}

// Left to itself, the device keeps half of the cores free for its clients.
int threads_for(const npu_program_slot& slot, int cores) {
  return slot.threads == 0 ? std::max(cores / 2, 1) : std::min<int64_t>(slot.threads, cores);
}

}  // namespace

ProgramTable::Use::Use(ProgramTable& table, uint32_t index)
    : table_(table),
      index_(index),
      slot_(read_slot(table.work_, index)),
      entry_(table.entries_[index]) {
  if (prepared() && program().id() != slot_.id) entry_.program.reset();
  entry_.in_use = true;
}

ProgramTable::Use::~Use() {
  entry_.in_use = false;
  table_.drop_if_unloaded(index_);
}

void ProgramTable::Use::prepare(Dma& dma, Pacer& pacer) {
  table_.drop_unloaded();
  const Target target{table_.device_.isa, threads_for(slot_, table_.device_.cores)};
  entry_.program = std::make_unique<LoadedProgram>(slot_, target, table_.memory_, dma, pacer);
}

void ProgramTable::Use::provide_staging(uint64_t bytes) {
  if (bytes <= program().staging_bytes()) return;
  MemoryBudget& budget = table_.staging_;
  for (const Entry& other : table_.entries_) {
    if (bytes <= budget.left() + program().staging_bytes()) break;
    if (other.program != nullptr && !other.in_use) other.program->replace_staging(budget, 0);
  }
  program().replace_staging(budget, bytes);
}

ProgramTable::ProgramTable(const npu_work& work, const DeviceDescription& device)
    : work_(work), device_(device), memory_(device.memory_bytes), staging_(staging_limit(device)) {}

uint64_t ProgramTable::memory_limit(const DeviceDescription& device) {
  return device.memory_bytes + staging_limit(device);
}

void ProgramTable::drop_unloaded() {
  const uint32_t unloads = load_shared(work_.unloads);
  if (unloads == unloads_) return;
  unloads_ = unloads;
  for (uint32_t index = 0; index < NPU_PROGRAM_SLOTS; ++index) drop_if_unloaded(index);
}

const void* ProgramTable::exclusion_key(uint32_t index) const {
  return index < NPU_PROGRAM_SLOTS ? &entries_[index] : nullptr;
}

void ProgramTable::drop_if_unloaded(uint32_t index) {
  auto& [program, in_use] = entries_[index];
  if (program != nullptr && !in_use && program->id() != load_shared(work_.programs[index].id)) {
    program.reset();
  }
}

}  // namespace npu
