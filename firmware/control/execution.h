// SPDX-License-Identifier: MIT
#pragma once

#include <npu_device.h>

#include <array>
#include <cstdint>
#include <exception>
#include <span>

#include "firmware/control/bus.h"
#include "firmware/control/dma.h"
#include "firmware/control/fiber.h"
#include "firmware/control/program_table.h"
#include "firmware/control/transport.h"

namespace npu {

// Carries out the commands of one ring, a tile at a time.
class Execution final : private Pacer {
 public:
  Execution(npu_ring& ring, const Bus& bus, ProgramTable& programs, Transport& transport);
  ~Execution();

  // Takes up a command when none is under way. `number` counts the ring's commands.
  void begin(const npu_command& command, uint32_t number);
  // Runs until the command yields or ends, and returns the time that took.
  int64_t resume();
  // Ends the command where it last yielded.
  void stop(uint32_t status);

  bool under_way() const { return under_way_; }
  // Once the command has ended: everything but the times of waiting.
  const npu_completion& completion() const { return completion_; }

 private:
  void yield() override;
  int64_t executed_ns() const;

  void execute() noexcept;
  void dispatch(Dma& dma);
  void read_payload(Dma& dma);
  void occupy();
  void copy(Dma& dma);
  void prepare(ProgramTable::Use& use, Dma& dma);
  void run(Dma& dma);
  void set_activity(uint32_t activity);
  void mark_writing();
  uint32_t status_of(const std::exception& error) const;

  npu_ring& ring_;
  const Bus& bus_;
  ProgramTable& programs_;
  Transport& transport_;

  npu_command command_{};
  uint32_t number_ = 0;
  npu_completion completion_{};
  bool under_way_ = false;
  uint32_t activity_ = NPU_ACTIVITY_NONE;
  uint32_t stop_status_ = NPU_STATUS_OK;
  // The status for a failure in the present phase, unless its code says more.
  uint32_t phase_status_ = NPU_STATUS_OK;

  int64_t resumed_at_ = 0;
  int64_t earlier_slices_ns_ = 0;
  // The timeout, and the execution time from which it counts.
  int64_t timeout_ns_ = 0;
  int64_t timeout_from_ns_ = 0;

  std::span<const npu_range> ranges_;
  std::span<const std::byte> arguments_;
  alignas(npu_range)
      std::array<std::byte, NPU_MAX_RANGES * sizeof(npu_range) + NPU_MAX_ARGUMENTS_SIZE> payload_;

  Fiber fiber_;
};

// A completion that has only a status and its reason, cut to fit.
npu_completion make_completion(uint32_t status, std::string_view message);

}  // namespace npu
