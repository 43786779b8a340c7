// SPDX-License-Identifier: MIT
// Eight clients run jobs while they and their device are mistreated. NPU_SOAK_JOBS sets the number
// of exact results to reach, and NPU_SOAK_ROUNDS how often each disturbance comes.
#include <sys/mman.h>

#include <optional>
#include <sstream>

#include <gtest/gtest.h>

#include "tests/kernel/support/device_control.h"
#include "tests/kernel/support/system.h"
#include "tests/soak/client_process.h"

namespace npu::test {
namespace {

int device_number() {
  return static_cast<int>(number_after(matching_paths("/dev/accel/accel*").at(0), "accel/accel"));
}

std::string driver_state() {
  return read_text(debugfs_path("state", device_number()));
}

// Free pages that a CPU keeps for itself count as used in /proc/meminfo.
int64_t used_memory_kib() {
  const std::string memory = read_text("/proc/meminfo");
  int64_t used = number_after(memory, "MemTotal:") - number_after(memory, "MemFree:");
  const std::string zones = read_text("/proc/zoneinfo");
  for (size_t at = 0; (at = zones.find(" count:", at)) != std::string::npos; ++at) {
    used -= number_after(zones.substr(at, 32), "count:") * static_cast<int64_t>(kPage >> 10);
  }
  return used;
}

// Those of this process, and of a local service and its worker.
size_t descriptors() {
  size_t count = matching_paths("/proc/self/fd/*").size();
  for (const std::string& group : matching_paths("/sys/fs/cgroup/device/*/cgroup.procs")) {
    std::istringstream processes(read_text(group));
    for (std::string id; processes >> id;) count += matching_paths("/proc/" + id + "/fd/*").size();
  }
  return count;
}

// What the guest holds while no client runs, and must hold again to the last unit.
std::string exact_holdings() {
  write_text("/proc/sys/vm/stat_refresh", "1");
  const std::string state = driver_state();
  return formatted("{} descriptors, {} references to npu.ko, {} KiB of buffers, {}", descriptors(),
                   std::stoll(read_text("/sys/module/npu/refcnt")),
                   number_after(read_text("/proc/meminfo"), "Shmem:"),
                   state.substr(state.find("programs:")));
}

class Soak : public testing::Test {
 public:
  void start_client(size_t index) {
    clients.at(index).emplace([&] {
      try {
        run_client(workloads[index], ledger, ledger.accounts[index]);
        return 0;
      } catch (const std::exception& error) {
        ledger.broken = true;
        fail(Code::Internal, "client '{}': {}", workloads[index].name, error.what());
      }
    });
  }

  void await(const char* what, const std::function<bool()>& condition) const {
    const bool came = eventually([&] { return ledger.broken || condition(); });
    require(came && !ledger.broken, Code::Internal, "while waiting for {}:\n{}", what,
            driver_state());
  }

  void await_every_client() const {
    for (const Account& account : ledger.accounts) {
      // The jobs that were in flight may have ended before the disturbance.
      const int64_t begun = account.begun - account.timed_out - account.otherwise_failed;
      const int64_t awaited = begun - account.killed + 1;
      await("a client to go on", [&] { return account.exact >= awaited; });
    }
  }

  void cause_reset(const std::function<void()>& cause) const {
    const auto resets = [] { return number_after(driver_state(), "resets:"); };
    const int64_t before = resets();
    cause();
    await("a reset", [&] {
      usleep(20'000);
      return resets() > before;
    });
  }

  // Half of the clients are never killed, so that a slow leak in them shows.
  void kill_client() {
    const size_t index = (2 * kills++ + 1) % kClients;
    clients.at(index).reset();
    Account& account = ledger.accounts[index];
    EXPECT_LE(account.unended(), static_cast<int64_t>(workloads[index].jobs_in_flight));
    account.killed += account.unended();
    start_client(index);
  }

  void kill_worker() {
    cause_reset([] { signal_device("KILL", "worker", 0); });
  }

  void stop_worker() {
    cause_reset([] { signal_device("STOP", "worker", 0); });
  }

  void hang_job() {
    const int64_t before = ledger.total(&Account::timed_out);
    cause_reset([] { inject("hang", device_number()); });
    await("the hung job's error", [&] { return ledger.total(&Account::timed_out) > before; });
  }

  void rebind() {
    device.unbind();
    device.bind();
  }

  const Mapping page{sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1};
  Ledger& ledger = *new (page.data()) Ledger{};
  const std::string holdings = exact_holdings();
  const std::array<Workload, kClients> workloads = make_workloads();
  const BusDevice device{0};
  std::array<std::optional<Child>, kClients> clients;
  size_t kills = 0;
};

struct Disturbance {
  const char* name;
  void (Soak::*cause)();
  std::vector<int64_t> outages_ms;
};

void report(const Ledger& ledger, std::span<Disturbance> disturbances) {
  print_to(stdout, "{} jobs: {} exact, {} timed out, {} other errors, {} in killed clients\n",
           ledger.total(&Account::begun), ledger.total(&Account::exact),
           ledger.total(&Account::timed_out), ledger.total(&Account::otherwise_failed),
           ledger.total(&Account::killed));
  print_to(stdout, "Longest time without a result, for jobs with a timeout of {} ms:\n",
           kJobTimeout.count());
  for (auto& [name, cause, outages] : disturbances) {
    std::ranges::sort(outages);
    print_to(stdout, "  {:<15} {} times: least {} ms, median {} ms, most {} ms\n", name,
             outages.size(), outages.front(), outages[outages.size() / 2], outages.back());
  }
}

TEST_F(Soak, EveryJobEndsExactOrWithAnErrorAndNothingIsLeft) {
  // The kernel's caches of free objects fill. A leak of 32 bytes in 100,000 jobs is more.
  constexpr int64_t kMemorySlackKib = 3 << 10;
  std::array<Disturbance, 5> disturbances{{{"client killed", &Soak::kill_client},
                                           {"worker killed", &Soak::kill_worker},
                                           {"worker stopped", &Soak::stop_worker},
                                           {"job hung", &Soak::hang_job},
                                           {"driver rebound", &Soak::rebind}}};
  const int64_t jobs = setting("NPU_SOAK_JOBS", 1200);
  const int64_t count = setting("NPU_SOAK_ROUNDS", 1) * std::ssize(disturbances);
  const int64_t memory_kib = used_memory_kib();

  for (size_t index = 0; index < kClients; ++index) start_client(index);
  await_every_client();
  for (int64_t number = 0; number <= count; ++number) {
    const int64_t due = jobs * (number + 1) / (count + 1);
    await("more results", [&] { return ledger.total(&Account::exact) >= due; });
    if (number == count) break;
    Disturbance& disturbance = disturbances[number % disturbances.size()];
    ledger.longest_outage_ns = 0;
    (this->*disturbance.cause)();
    await_every_client();
    disturbance.outages_ms.push_back(ledger.longest_outage_ns / 1'000'000);
  }

  ledger.ending = true;
  for (size_t index = 0; index < kClients; ++index) {
    EXPECT_EQ(clients.at(index)->wait(), 0) << workloads[index].name;
    EXPECT_EQ(ledger.accounts[index].unended(), 0) << workloads[index].name;
  }
  report(ledger, disturbances);

  EXPECT_TRUE(eventually([&] { return exact_holdings() == holdings; }))
      << "before: " << holdings << "after: " << exact_holdings();
  // KASAN holds freed memory back. There, npu-vm asks kmemleak.
  if (access("/sys/kernel/debug/kmemleak", F_OK) == 0) return;
  EXPECT_TRUE(eventually([&] { return used_memory_kib() <= memory_kib + kMemorySlackKib; }));
  print_to(stdout, "The guest used {} KiB before, and {} KiB after\n", memory_kib,
           used_memory_kib());
}

}  // namespace
}  // namespace npu::test
