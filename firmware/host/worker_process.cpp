// SPDX-License-Identifier: MIT
#include "firmware/host/worker_process.h"

#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/mapping.h"
#include "firmware/control/worker.h"
#include "firmware/host/sandbox.h"

namespace npu {
namespace {

// For checking and planning programs.
constexpr uint64_t kHeapBytes = uint64_t{1} << 30;
constexpr size_t kThreadStackBytes = 256 << 10;

static_assert(NPU_WORK_OFFSET + sizeof(npu_work) <= NPU_SHARED_SIZE);

class EventTransport final : public Transport {
 public:
  EventTransport(int doorbell, int interrupt) : doorbell_(doorbell), interrupt_(interrupt) {}

  void interrupt() override { signal_event(interrupt_); }
  void await_doorbell() override {
    pollfd doorbell{.fd = doorbell_, .events = POLLIN};
    ::ppoll(&doorbell, 1, nullptr, nullptr);
    clear_event(doorbell_);
  }

 private:
  int doorbell_;
  int interrupt_;
};

Mapping map_shared(const UniqueFd& file, uint64_t offset, uint64_t size) {
  return {size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), static_cast<int64_t>(offset)};
}

// Stacks count in full towards the limit, however little of them is used.
void use_small_thread_stacks() {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kThreadStackBytes);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
}

uint64_t memory_limit(const DeviceDescription& device) {
  const uint64_t threads = uint64_t{NPU_PROGRAM_SLOTS} * (device.cores - 1);
  return ProgramTable::memory_limit(device) + kHeapBytes + NPU_RING_COUNT * Fiber::kStackBytes +
         threads * kThreadStackBytes;
}

[[noreturn]] void serve(const Wiring& wiring, const WorkerSettings& settings, uint32_t generation) {
  const Mapping work = map_shared(wiring.shared_memory, NPU_WORK_OFFSET, sizeof(npu_work));
  std::vector<Mapping> memory;
  Bus bus;
  for (const auto& [address, offset, size] : wiring.regions) {
    bus.attach(address,
               memory.emplace_back(map_shared(wiring.system_memory, offset, size)).bytes());
  }
  const int doorbell = wiring.doorbells[NPU_DOORBELL_WORKER].get();
  const int interrupt = wiring.interrupt.get();
  use_small_thread_stacks();
  enter_sandbox(doorbell, interrupt, memory_limit(settings.device));

  EventTransport transport(doorbell, interrupt);
  Worker worker(*reinterpret_cast<npu_work*>(work.data()), bus, settings.device, transport);
  worker.announce(generation, settings.rates);
  while (true) {
    if (!worker.step()) worker.idle(settings.poll_ns);
  }
}

}  // namespace

WorkerProcess::WorkerProcess(const Wiring& wiring, const WorkerSettings& settings,
                             uint32_t generation) {
  const pid_t parent = ::getpid();
  id_ = ::fork();
  if (id_ < 0) fail_errno("cannot start the worker");
  if (id_ > 0) return;

  // The child never returns, so it runs none of the supervisor's destructors.
  try {
    ::prctl(PR_SET_NAME, "npu-worker");
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() == parent) serve(wiring, settings, generation);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "npu-device: worker: %s\n", error.what());
  }
  ::_exit(1);
}

WorkerProcess::~WorkerProcess() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(id_, nullptr, 0));
}

std::optional<std::string> WorkerProcess::reap() {
  int status = 0;
  if (::waitpid(id_, &status, WNOHANG) != id_) return std::nullopt;
  id_ = 0;
  if (WIFSIGNALED(status)) return ::strsignal(WTERMSIG(status));
  return formatted("exit status {}", WEXITSTATUS(status));
}

}  // namespace npu
