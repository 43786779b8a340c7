// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <npu/session.h>

#include "base/unique_fd.h"
#include "tensor/layout.h"
#include "tensor/picture.h"
#include "userspace/runtime/buffer.h"
#include "userspace/runtime/device.h"
#include "userspace/runtime/model.h"
#include "userspace/runtime/outcome.h"

namespace npu::runtime {

class Queue;

// Where one input or output lies.
struct Placement {
  // Null in a dma-buf that cannot be mapped.
  std::byte* data = nullptr;
  uint64_t size = 0;  // what the format takes
  std::shared_ptr<Buffer> buffer;
  uint64_t offset = 0;  // in the buffer
  bool bound = false;
  // None for the tensor's own type, dense.
  std::optional<Format> format;
  // For an input, in place of the format.
  std::optional<Picture> picture;

  bool overlaps(const Placement& other) const;
  bool reachable_by(const Device& device) const { return buffer && buffer->reachable_by(device); }
};

// A request: what to run, and what became of its last submission.
struct Job {
  // Who calls Runner::finish().
  enum class Finisher {
    Caller,  // the thread that runs it synchronously
    Worker,  // the queue's thread
    Anyone,  // whoever first needs to know
  };

  Job(const Model& described_by, Device& owner, Queue& order, LoadedProgram& program,
      int64_t default_timeout_ns);
  Job(const Job&) = delete;

  std::span<const Placement> inputs() const { return std::span(ports).first(input_count); }
  std::span<const Placement> outputs() const { return std::span(ports).subspan(input_count); }
  const npu_tensor& tensor(size_t port) const {
    return port < input_count ? model.ports(Side::Input)[port]
                              : model.ports(Side::Output)[port - input_count];
  }

  // A binding that is refused leaves the old one in place.
  void bind(Side side, size_t index, const npu_binding& binding);
  void bind_all(std::span<const npu_binding> given_inputs,
                std::span<const npu_binding> given_outputs);
  // Lets go of the buffers.
  void unbind_all();
  // Checks the bindings as a whole, and lets the runner take them in.
  void prepare();

  const Model& model;
  Device& device;
  Queue& queue;

  // These belong to the request's user while it is not pending.
  const size_t input_count;
  std::vector<Placement> ports;  // inputs, then outputs
  bool bindings_checked = false;
  int64_t timeout_ns;
  UniqueFd fence;
  npu_profiling profiling = NPU_PROFILE_OFF;
  npu_callback callback = nullptr;
  npu_request* callback_request = nullptr;
  void* callback_context = nullptr;

  // The runner fills these in while profiling is on.
  npu_profile profile{};
  std::vector<int64_t> operator_ns;

  // The rest is the queue's, under the device's mutex.
  std::atomic<bool> pending = false;
  uint64_t ticket = 0;       // its number in the queue; 0 until it is first submitted
  uint64_t state_epoch = 0;  // how often the session's state had been reset by then
  Finisher finisher = Finisher::Caller;
  Job* next = nullptr;
  Job* predecessor = nullptr;
  Job* successor = nullptr;
  bool predecessor_failed = false;
  bool retired = false;
  bool profiled = false;
  UniqueFd event;
  bool event_set = false;
  Outcome outcome;

  const std::unique_ptr<Runner> runner;

 private:
  void check_bindings() const;
};

// Fails if a job of the chain would have to read an earlier one's output from plain memory.
void check_chain(std::span<Job* const> jobs);

// Worded alike on every device.
[[noreturn]] void fail_predecessor();
[[noreturn]] void fail_state_lost();
[[noreturn]] void fail_reset();

}  // namespace npu::runtime
