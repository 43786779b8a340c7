// SPDX-License-Identifier: MIT
#pragma once

#include <npu_device.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "firmware/control/dma.h"
#include "firmware/control/memory_budget.h"
#include "firmware/program/job_arguments.h"
#include "firmware/program/session.h"

namespace npu {

// A prepared program with its scratch memory and state, and the steps of a job on it. Jobs do not
// overlap, and each takes the steps in the order given here.
class LoadedProgram {
 public:
  // Copies the image into private memory, then checks and prepares the copy.
  LoadedProgram(const npu_program_slot& slot, const Target& target, MemoryBudget& memory, Dma& dma,
                Pacer& pacer);

  uint64_t id() const { return id_; }
  // If it has recurrent state, jobs fail with StateLost until one resets that.
  void lose_state() { state_lost_ = session_->executable().stateful(); }

  // Checks a job against the program. Returns the bytes of staging memory that the job needs for
  // whatever cannot be used where it lies.
  uint64_t bind(std::span<const std::byte> arguments, std::span<const npu_range> ranges, Dma& dma);
  // Staging memory is kept from job to job, and never passes to another program.
  uint64_t staging_bytes() const { return staging_.size(); }
  void replace_staging(MemoryBudget& budget, uint64_t bytes);
  void gather_inputs(Dma& dma);
  // Whether compute() writes to the job's ranges.
  bool writes_in_place() const;
  RunTimes compute(Pacer& pacer);
  void scatter_outputs(Dma& dma);

 private:
  // An input, an output or the profile.
  struct Transfer {
    Format format;
    const Picture* picture = nullptr;  // in place of the format
    int64_t bytes = -1;                // as bound, or -1 until one has been checked
    uint64_t address = 0;
    int64_t staging_offset = -1;  // -1 in place
  };

  void take_picture(size_t port, const Picture& picture);
  void check_format(size_t port, const Format& format);
  void place(size_t index, uint32_t range, std::span<const npu_range> ranges, Dma& dma);
  std::span<std::byte> staged(size_t index) const;
  const Tensor& tensor(size_t port) const;
  std::string_view name(size_t index) const;

  uint64_t id_;
  MemoryBudget::Share memory_share_;
  std::unique_ptr<Session> session_;
  bool state_lost_ = false;
  MemoryBudget::Share staging_share_;
  Mapping staging_;

  size_t inputs_ = 0;
  size_t ports_ = 0;
  std::vector<RangeBinding> bindings_;
  std::vector<Transfer> transfers_;  // inputs, outputs, and last the profile
  std::vector<Argument> arguments_;  // likewise
  int64_t staging_needed_ = 0;
  bool reset_state_ = false;
};

}  // namespace npu
