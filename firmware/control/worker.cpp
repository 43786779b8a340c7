// SPDX-License-Identifier: MIT
#include "firmware/control/worker.h"

#include <algorithm>
#include <cstring>

#include "firmware/control/clock.h"
#include "firmware/control/shared_field.h"
#include "firmware/program/image.h"

namespace npu {

static_assert(static_cast<int>(Priority::Low) == NPU_PRIORITY_LOW &&
              static_cast<int>(Priority::High) == NPU_PRIORITY_HIGH);

Worker::Worker(npu_work& work, const Bus& bus, const DeviceDescription& device,
               Transport& transport)
    : work_(work),
      bus_(bus),
      device_(device),
      transport_(transport),
      programs_(work, device),
      rings_(NPU_RING_COUNT) {
  for (size_t index = 0; index < rings_.size(); ++index) rings_[index].shared = &work.rings[index];
}

void Worker::announce(uint32_t generation, const PeakRates& rates) {
  npu_identity identity{};
  identity.capabilities = NPU_CAPABILITY_COPY | NPU_CAPABILITY_PREEMPTION;
  identity.memory_size = device_.memory_bytes;
  identity.int8_macs_per_second = rates.int8_macs_per_second * device_.cores;
  identity.float_macs_per_second = rates.float_macs_per_second * device_.cores;
  identity.cores = device_.cores;
  identity.preferred_block = device_.block;
  identity.program_version = kImageVersion;
  isa_name(device_.isa).copy(identity.isa, sizeof identity.isa - 1);
  device_.firmware_version.copy(identity.firmware_version, sizeof identity.firmware_version - 1);
  work_.identity = identity;
  store_shared(work_.worker.awake, 1);
  store_shared(work_.worker.ready, generation);
  transport_.interrupt();
}

bool Worker::step() {
  const bool active = look();
  if (FairQueue::Entry* chosen = queue_.choose()) run_tile(static_cast<Ring&>(*chosen));
  if (active) store_shared(work_.worker.heartbeat, ++heartbeat_);
  return active;
}

void Worker::idle(int64_t poll_ns) {
  for (const int64_t until = device_time_ns() + poll_ns; device_time_ns() < until;) {
    if (look()) return;
  }
  store_shared_before_loads(work_.worker.awake, 0);
  if (!look()) transport_.await_doorbell();
  store_shared(work_.worker.awake, 1);
}

// True if it did anything, or a command is queued.
bool Worker::look() {
  bool active = answer_ping();
  programs_.drop_unloaded();
  const uint32_t in_use = std::min<uint32_t>(load_shared(work_.rings_in_use), NPU_RING_COUNT);
  const uint32_t watched = std::max(in_use, rings_to_watch_);
  rings_to_watch_ = 0;
  for (uint32_t index = 0; index < watched; ++index) {
    if (!look_at(rings_[index])) continue;
    rings_to_watch_ = index + 1;
    active = true;
  }
  return active;
}

bool Worker::answer_ping() {
  const uint32_t ping = load_shared(work_.ping);
  if (ping == pong_) return false;
  const uint64_t address = load_shared(work_.ping_address);
  uint64_t value = 0;
  if (const std::byte* memory = address == 0 ? nullptr : bus_.find(address, sizeof value)) {
    std::memcpy(&value, memory, sizeof value);
  }
  pong_ = ping;
  store_shared(work_.worker.pong_value, value);
  store_shared(work_.worker.pong, ping);
  transport_.interrupt();
  return true;
}

// True if the ring had a command.
bool Worker::look_at(Ring& ring) {
  const uint32_t pending = load_shared(ring.shared->submitted) - ring.completed;
  if (pending <= NPU_RING_DEPTH && pending > ring.seen - ring.completed) {
    const int64_t now = device_time_ns();
    while (ring.seen - ring.completed < pending) ring.seen_at[ring.seen++ % NPU_RING_DEPTH] = now;
  }
  if (ring.seen == ring.completed) return false;

  if (!ring.queued) enqueue(ring);
  const uint32_t status = load_shared(ring.shared->commands[ring.completed % NPU_RING_DEPTH].abort);
  if (status != NPU_STATUS_OK) {
    abort(ring, status < NPU_STATUS_COUNT ? status : NPU_STATUS_CANCELLED);
  } else if ((ring.command.flags & NPU_COMMAND_AFTER_PREVIOUS) != 0 && ring.previous_failed) {
    complete(ring, make_completion(NPU_STATUS_DEPENDENCY_FAILED, "the job before this one failed"));
  }
  return true;
}

void Worker::enqueue(Ring& ring) {
  ring.command = copy_shared(ring.shared->commands[ring.completed % NPU_RING_DEPTH]);
  const npu_command& command = ring.command;
  // A command with a wild priority waits like any other to be refused.
  const uint32_t priority = command.priority < NPU_PRIORITY_COUNT ? command.priority : 0;
  const bool names_program =
      command.opcode == NPU_OPCODE_PREPARE || command.opcode == NPU_OPCODE_RUN;
  queue_.add(ring, {static_cast<Priority>(priority), command.client,
                    names_program ? programs_.exclusion_key(command.program) : nullptr});
  ring.queued = true;
  ring.started_at = 0;
}

void Worker::abort(Ring& ring, uint32_t status) {
  if (ring.started_at == 0) {
    complete(ring, make_completion(status, "the job was stopped before it began"));
    return;
  }
  ring.execution->stop(status);
  complete(ring, ring.execution->completion());
}

void Worker::run_tile(Ring& ring) {
  if (ring.execution == nullptr) {
    try {
      ring.execution = std::make_unique<Execution>(*ring.shared, bus_, programs_, transport_);
    } catch (const std::exception& error) {
      complete(ring, make_completion(NPU_STATUS_NO_MEMORY, error.what()));
      return;
    }
  }
  Execution& execution = *ring.execution;
  if (ring.started_at == 0) {
    ring.started_at = device_time_ns();
    execution.begin(ring.command, ring.completed);
  }
  queue_.charge(execution.resume());
  if (!execution.under_way()) complete(ring, execution.completion());
}

void Worker::complete(Ring& ring, npu_completion completion) {
  const uint32_t index = ring.completed % NPU_RING_DEPTH;
  const int64_t now = device_time_ns();
  const int64_t started_at = ring.started_at == 0 ? now : ring.started_at;
  completion.wait_ns = started_at - ring.seen_at[index];
  completion.elapsed_ns = now - started_at;
  ring.shared->completions[index] = completion;
  store_shared(ring.shared->completed, ++ring.completed);
  transport_.interrupt();

  ring.previous_failed = completion.status != NPU_STATUS_OK;
  ring.queued = false;
  queue_.remove(ring);
}

}  // namespace npu
