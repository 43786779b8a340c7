// SPDX-License-Identifier: MIT
#include "firmware/host/supervisor.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>

#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/mapping.h"
#include "firmware/control/shared_field.h"

namespace npu {
namespace {

// The worker inherits the mask, so a signal to the whole process group ends it through us.
UniqueFd watch_signals() {
  // If this were ignored, as a parent can leave it, there would be no child to wait for.
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  UniqueFd watcher(::signalfd(-1, &signals, SFD_CLOEXEC));
  if (!watcher) fail_errno("cannot watch for signals");
  return watcher;
}

class Supervisor {
 public:
  Supervisor(Link& link, const WorkerSettings& settings)
      : link_(link),
        wiring_(link.wiring()),
        settings_(settings),
        signals_(watch_signals()),
        page_(sizeof(npu_control), PROT_READ | PROT_WRITE, MAP_SHARED, wiring_.shared_memory.get()),
        control_(*reinterpret_cast<npu_control*>(page_.data())) {
    if (::madvise(page_.data(), page_.size(), MADV_DONTFORK) != 0) {
      fail_errno("cannot keep the control page from the worker");
    }
    control_ = {.magic = NPU_MAGIC,
                .major = NPU_CONTRACT_MAJOR,
                .minor = NPU_CONTRACT_MINOR,
                .doorbell_peer = wiring_.doorbell_peer};
  }

  void run() {
    link_.publish();
    const int doorbell = wiring_.doorbells[NPU_DOORBELL_SUPERVISOR].get();
    while (true) {
      std::array<pollfd, 3> sources{
          {{signals_.get(), POLLIN}, {link_.event_source(), POLLIN}, {doorbell, POLLIN}}};
      if (TEMP_FAILURE_RETRY(::poll(sources.data(), sources.size(), -1)) < 0) {
        fail_errno("cannot wait for the driver");
      }
      const auto& [signal, link, bell] = sources;
      if (signal.revents != 0 && !handle_signal()) return;
      if (link.revents != 0 && !link_.handle_event()) return;
      if (bell.revents != 0) {
        clear_event(doorbell);
        answer_request();
      }
    }
  }

 private:
  // False for a request to end.
  bool handle_signal() {
    signalfd_siginfo signal{};
    if (::read(signals_.get(), &signal, sizeof signal) < 0) fail_errno("cannot read a signal");
    if (signal.ssi_signo != SIGCHLD) return false;
    if (const auto ending = worker_ ? worker_->reap() : std::nullopt) {
      worker_.reset();
      report_crash(formatted("the worker ended unasked: {}", *ending));
    }
    return true;
  }

  void answer_request() {
    const uint32_t request = load_shared(control_.request);
    if (request == generation_) return;
    generation_ = request;
    worker_.reset();
    if ((request & NPU_GENERATION_RUN) != 0) {
      try {
        worker_.emplace(wiring_, settings_, request);
      } catch (const Failure& failure) {
        report_crash(failure.what());
      }
    }
    store_shared(control_.acknowledged, request);
    signal_event(wiring_.interrupt.get());
  }

  void report_crash(const std::string& reason) {
    store_shared(control_.crashed, generation_);
    signal_event(wiring_.interrupt.get());
    std::fprintf(stderr, "npu-device: %s\n", reason.c_str());
  }

  Link& link_;
  const Wiring& wiring_;
  const WorkerSettings& settings_;
  UniqueFd signals_;
  Mapping page_;
  npu_control& control_;
  uint32_t generation_ = 0;
  std::optional<WorkerProcess> worker_;
};

}  // namespace

void supervise(Link& link, const WorkerSettings& settings) {
  Supervisor(link, settings).run();
}

}  // namespace npu
