// SPDX-License-Identifier: MIT
#include "tests/soak/client_process.h"

#include <malloc.h>

#include <cstring>
#include <deque>
#include <utility>

#include "tests/kernel/support/system.h"

namespace npu::test {
namespace {

// The memory of one input or output.
class Port {
 public:
  Port(const Device& device, size_t size, bool in_buffer) {
    if (in_buffer) {
      buffer_ = npu::Buffer(device, size);
      bytes_ = buffer_.as().first(size);
    } else {
      plain_.resize(size);
      bytes_ = plain_;
    }
  }

  Memory memory() const { return buffer_ ? Memory(buffer_) : Memory(plain_); }
  std::byte* data() const { return bytes_.data(); }

 private:
  npu::Buffer buffer_;
  std::vector<std::byte> plain_;
  std::span<std::byte> bytes_;
};

struct Slot {
  Slot(const Device& device, const ModelSession& session, const Workload& workload)
      : request(session) {
    const Example& sizes = workload.examples.front();
    for (const auto& tensor : sizes.inputs) {
      inputs.emplace_back(device, tensor.size(), workload.uses_buffers);
      request.bind_input(inputs.size() - 1, inputs.back().memory());
    }
    for (const auto& tensor : sizes.outputs) {
      outputs.emplace_back(device, tensor.size(), workload.uses_buffers);
      request.bind_output(outputs.size() - 1, outputs.back().memory());
    }
  }

  std::deque<Port> inputs;
  std::deque<Port> outputs;
  Request request;
  const Example* in_flight = nullptr;
};

// One opening of the device.
class Connection {
 public:
  Connection(const std::string& node, const Workload& workload, Ledger& ledger, Account& account)
      : workload_(workload),
        ledger_(ledger),
        account_(account),
        device_(Device::open(node)),
        session_(Model::load_memory(workload.model), device_,
                 {.priority = workload.priority, .timeout = kJobTimeout}) {
    while (slots_.size() < workload.jobs_in_flight)
      slots_.emplace_back(device_, session_, workload);
  }

  void run() {
    while (usable_ && !ledger_.ending) {
      for (Slot& slot : slots_) {
        finish(slot);
        start(slot);
      }
    }
    for (Slot& slot : slots_) finish(slot);
  }

 private:
  void start(Slot& slot) {
    const size_t step = steps_++ % workload_.examples.size();
    const Example& example = workload_.examples[step];
    for (size_t index = 0; index < example.inputs.size(); ++index) {
      const auto& input = example.inputs[index];
      std::memcpy(slot.inputs[index].data(), input.data(), input.size());
    }
    for (size_t index = 0; index < example.outputs.size(); ++index) {
      std::memset(slot.outputs[index].data(), 0xaa, example.outputs[index].size());
    }
    if (workload_.recurrent && step == 0) session_.reset_state();
    ++account_.begun;
    try {
      slot.request.submit();
      slot.in_flight = &example;
    } catch (const Error& error) {
      note_failure(error);
    }
  }

  void finish(Slot& slot) {
    const Example* example = std::exchange(slot.in_flight, nullptr);
    if (example == nullptr) return;
    try {
      require(slot.request.wait_for(std::chrono::seconds(kPatienceSeconds)), Code::Internal,
              "a job is stuck");
    } catch (const Error& error) {
      note_failure(error);
      return;
    }
    for (size_t index = 0; index < example->outputs.size(); ++index) {
      const auto& expected = example->outputs[index];
      require(std::memcmp(slot.outputs[index].data(), expected.data(), expected.size()) == 0,
              Code::Internal, "output {} is wrong", index);
    }
    ++account_.exact;
    ledger_.note_result();
  }

  void note_failure(const Error& error) {
    const npu_status status = error.status();
    // The second is the ban on a model that was running at three hangs.
    const bool fatal = status == NPU_DEVICE_LOST || status == NPU_PERMISSION_DENIED;
    require(fatal || status == NPU_TIMEOUT || status == NPU_CANCELLED ||
                (status == NPU_STATE_LOST && workload_.recurrent),
            Code::Internal, "a job failed without cause: {}", error.what());
    ++(status == NPU_TIMEOUT ? account_.timed_out : account_.otherwise_failed);
    usable_ = usable_ && !fatal;
    if (workload_.recurrent) steps_ = 0;
  }

  const Workload& workload_;
  Ledger& ledger_;
  Account& account_;
  const Device device_;
  const ModelSession session_;
  std::deque<Slot> slots_;
  size_t steps_ = 0;
  bool usable_ = true;
};

// The node's number changes if the driver is bound while a client still holds the old device.
void connect_and_run(const Workload& workload, Ledger& ledger, Account& account) {
  try {
    const std::string node = Device::list().front();
    if (node != "embedded") return Connection(node, workload, ledger, account).run();
  } catch (const Error& error) {
    // The device went, or was reset, while the model was being loaded.
    const npu_status status = error.status();
    if (status != NPU_DEVICE_LOST && status != NPU_NOT_FOUND && status != NPU_TIMEOUT) throw;
  }
  usleep(10'000);
}

struct Holdings {
  size_t descriptors = matching_paths("/proc/self/fd/*").size();
  bool maps_device = read_text("/proc/self/maps").contains("/dev/accel");
  size_t heap_bytes = mallinfo2().uordblks + mallinfo2().hblkhd;
};

}  // namespace

void run_client(const Workload& workload, Ledger& ledger, Account& account) {
  // The allocator counts its cache of freed blocks as in use.
  constexpr size_t kHeapSlack = 128 << 10;
  const Holdings before;
  while (!ledger.ending) connect_and_run(workload, ledger, account);
  const Holdings after;
  require(after.descriptors == before.descriptors && !after.maps_device, Code::Internal,
          "a descriptor or a mapping is left");
  require(after.heap_bytes <= before.heap_bytes + kHeapSlack, Code::Internal,
          "the heap grew from {} to {} bytes", before.heap_bytes, after.heap_bytes);
}

}  // namespace npu::test
