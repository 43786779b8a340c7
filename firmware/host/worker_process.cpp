// SPDX-License-Identifier: MIT
#include "firmware/host/worker_process.h"

#include <poll.h>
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

// Beyond device memory: stacks, and the heap while programs are checked and planned.
constexpr uint64_t kWorkingBytes = uint64_t{2} << 30;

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
  enter_sandbox(doorbell, interrupt, ProgramTable::memory_limit(settings.device) + kWorkingBytes);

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
  return fmt::format("exit status {}", WEXITSTATUS(status));
}

}  // namespace npu
