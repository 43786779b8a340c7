// SPDX-License-Identifier: MIT
#include "firmware/control/execution.h"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <new>

#include "base/error.h"
#include "firmware/control/clock.h"
#include "firmware/control/scheduler.h"
#include "firmware/control/shared_field.h"

namespace npu {
namespace {

constexpr uint32_t kKnownFlags =
    NPU_COMMAND_AFTER_PREVIOUS | NPU_COMMAND_HAS_RUN | NPU_COMMAND_INJECT_HANG;
constexpr int64_t kTileNs = 100'000;

constexpr int64_t to_nanoseconds(uint32_t microseconds) {
  return int64_t{microseconds} * 1000;
}

void check_command(const npu_command& command) {
  require((command.flags & ~kKnownFlags) == 0, Code::InvalidArgument,
          "the command has unknown flags {:#x}", command.flags & ~kKnownFlags);
  require(command.priority < NPU_PRIORITY_COUNT, Code::InvalidArgument, "there is no priority {}",
          command.priority);
  require(command.timeout_us > 0 && command.timeout_us <= NPU_MAX_TIMEOUT_US, Code::InvalidArgument,
          "the timeout is {} us, and must be 1 to {}", command.timeout_us, NPU_MAX_TIMEOUT_US);
  require(command.range_count <= NPU_MAX_RANGES, Code::InvalidArgument,
          "the command has {} ranges, and the limit is {}", command.range_count, NPU_MAX_RANGES);
  require(command.arguments_size <= NPU_MAX_ARGUMENTS_SIZE, Code::InvalidArgument,
          "the command has {} bytes of arguments, and the limit is {}", command.arguments_size,
          NPU_MAX_ARGUMENTS_SIZE);
}

}  // namespace

Execution::Execution(npu_ring& ring, const Bus& bus, ProgramTable& programs, Transport& transport)
    : ring_(ring), bus_(bus), programs_(programs), transport_(transport), fiber_([this] {
        execute();
      }) {}

Execution::~Execution() {
  if (under_way_) stop(NPU_STATUS_CANCELLED);
}

void Execution::begin(const npu_command& command, uint32_t number) {
  command_ = command;
  number_ = number;
  completion_ = {};
  activity_ = NPU_ACTIVITY_RUNNING;
  stop_status_ = NPU_STATUS_OK;
  phase_status_ = NPU_STATUS_BAD_ARGUMENTS;
  earlier_slices_ns_ = 0;
  timeout_ns_ = to_nanoseconds(command.timeout_us);
  timeout_from_ns_ = 0;
}

int64_t Execution::resume() {
  set_activity(activity_);
  resumed_at_ = device_time_ns();
  fiber_.resume();
  const int64_t slice_ns = device_time_ns() - resumed_at_;
  store_shared(ring_.activity, NPU_ACTIVITY_NONE);
  earlier_slices_ns_ += slice_ns;
  if (!under_way_) {
    const uint64_t total_ns = earlier_slices_ns_;
    completion_.transfer_ns = std::min<uint64_t>(completion_.transfer_ns, total_ns);
    completion_.compute_ns = total_ns - completion_.transfer_ns;
  }
  return slice_ns;
}

void Execution::stop(uint32_t status) {
  stop_status_ = status;
  while (under_way_) resume();
}

void Execution::yield() {
  if (executed_ns() - timeout_from_ns_ > timeout_ns_) fail_timed_out(timeout_ns_);
  fiber_.suspend();
  if (stop_status_ != NPU_STATUS_OK) fail_cancelled();
}

int64_t Execution::executed_ns() const {
  return earlier_slices_ns_ + device_time_ns() - resumed_at_;
}

void Execution::execute() noexcept {
  under_way_ = true;
  Mmu mmu(bus_, command_.page_table);
  Dma dma(mmu, *this);
  try {
    dispatch(dma);
  } catch (const std::exception& error) {
    completion_ = make_completion(status_of(error), error.what());
    completion_.fault_address = mmu.fault_address();
  }
  under_way_ = false;
}

void Execution::dispatch(Dma& dma) {
  check_command(command_);
  while ((command_.flags & NPU_COMMAND_INJECT_HANG) != 0) transport_.await_doorbell();
  read_payload(dma);
  if (command_.opcode == NPU_OPCODE_NOP) {
    occupy();
  } else if (command_.opcode == NPU_OPCODE_COPY) {
    copy(dma);
  } else if (command_.opcode == NPU_OPCODE_PREPARE) {
    ProgramTable::Use use(programs_, command_.program);
    if (!use.prepared()) prepare(use, dma);
  } else if (command_.opcode == NPU_OPCODE_RUN) {
    run(dma);
  } else {
    fail(Code::InvalidArgument, "there is no opcode {}", command_.opcode);
  }
}

void Execution::read_payload(Dma& dma) {
  const size_t range_bytes = command_.range_count * sizeof(npu_range);
  const auto payload = std::span(payload_).first(range_bytes + command_.arguments_size);
  dma.gather(command_.payload, payload);
  ranges_ = {reinterpret_cast<const npu_range*>(payload.data()), command_.range_count};
  arguments_ = payload.subspan(range_bytes);
}

void Execution::occupy() {
  const int64_t busy_ns = to_nanoseconds(command_.busy_us);
  for (int64_t left = busy_ns; left > 0; left = busy_ns - executed_ns()) {
    const timespec tile{.tv_nsec = std::min(left, kTileNs)};
    ::nanosleep(&tile, nullptr);
    yield();
  }
}

void Execution::copy(Dma& dma) {
  require(ranges_.size() == 2 && (ranges_[0].flags & NPU_RANGE_READ) != 0 &&
              (ranges_[1].flags & NPU_RANGE_WRITE) != 0 && ranges_[0].size == ranges_[1].size,
          Code::InvalidArgument, "a copy takes a readable and a writable range of one size");
  mark_writing();
  dma.copy(ranges_[0].address, ranges_[1].address, ranges_[0].size);
  completion_.transfer_ns = executed_ns();
}

void Execution::prepare(ProgramTable::Use& use, Dma& dma) {
  set_activity(NPU_ACTIVITY_PREPARING);
  phase_status_ = NPU_STATUS_BAD_PROGRAM;
  use.prepare(dma, *this);
  if ((command_.flags & NPU_COMMAND_HAS_RUN) != 0) use.program().lose_state();
  phase_status_ = NPU_STATUS_BAD_ARGUMENTS;
  set_activity(NPU_ACTIVITY_RUNNING);
}

void Execution::run(Dma& dma) {
  ProgramTable::Use use(programs_, command_.program);
  if (!use.prepared()) {
    timeout_ns_ = to_nanoseconds(NPU_MAX_TIMEOUT_US);
    prepare(use, dma);
    timeout_ns_ = to_nanoseconds(command_.timeout_us);
    timeout_from_ns_ = executed_ns();
  }
  LoadedProgram& program = use.program();
  use.provide_staging(program.bind(arguments_, ranges_, dma));
  program.gather_inputs(dma);
  const int64_t gather_ns = executed_ns() - timeout_from_ns_;

  phase_status_ = NPU_STATUS_FAILED;
  if (program.writes_in_place()) mark_writing();
  const RunTimes times = program.compute(*this);

  const int64_t computed_ns = executed_ns();
  mark_writing();
  program.scatter_outputs(dma);
  completion_.transfer_ns = gather_ns + times.transfer_ns + executed_ns() - computed_ns;
}

void Execution::set_activity(uint32_t activity) {
  activity_ = activity;
  store_shared(ring_.activity, activity);
}

void Execution::mark_writing() {
  store_shared(ring_.writing, number_ + 1);
  // The driver reads the mark only once this process is dead, so program order is enough.
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

uint32_t Execution::status_of(const std::exception& error) const {
  if (stop_status_ != NPU_STATUS_OK) return stop_status_;
  const auto* failure = dynamic_cast<const Failure*>(&error);
  if (failure == nullptr) {
    const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    return no_memory ? NPU_STATUS_NO_MEMORY : phase_status_;
  }
  switch (failure->code()) {
    case Code::Timeout:
      return NPU_STATUS_TIMEOUT;
    case Code::DeviceFault:
      return NPU_STATUS_FAULT;
    case Code::OutOfMemory:
      return NPU_STATUS_NO_MEMORY;
    case Code::StateLost:
      return NPU_STATUS_STATE_LOST;
    default:
      return phase_status_;
  }
}

npu_completion make_completion(uint32_t status, std::string_view message) {
  npu_completion completion{.status = status};
  message.copy(completion.message, sizeof completion.message - 1);
  return completion;
}

}  // namespace npu
