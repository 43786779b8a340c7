// SPDX-License-Identifier: MIT
#include "firmware/control/description.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <utility>

#include "firmware/control/clock.h"
#include "firmware/control/peak_loops.h"
#include "firmware/program/limits.h"

namespace npu {
namespace {

constexpr int64_t kTrialRounds = 2048;
constexpr int64_t kMeasuringNs = 1'000'000;

int usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));  // more than a cpu_set_t holds
}

// The best of many short trials, so that an interruption or a cold vector unit does not count.
int64_t measure(PeakLoops::Loop loop) {
  double best = 0;
  int64_t start = device_time_ns();
  for (const int64_t until = start + kMeasuringNs; start < until;) {
    const auto macs = static_cast<double>(loop(kTrialRounds));
    const int64_t end = device_time_ns();
    best = std::max(best, macs * 1e9 / static_cast<double>(std::max<int64_t>(end - start, 1)));
    start = end;
  }
  return static_cast<int64_t>(best);
}

}  // namespace

DeviceDescription describe_device() {
  const Isa isa = default_isa();
  const int64_t system_memory = int64_t{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE);
  return {.cores = usable_cores(),
          .isa = isa,
          .block = lanes_of(isa),
          .memory_bytes = std::min(system_memory / 2, limits::kMemoryBytes),
          .firmware_version = NPU_FIRMWARE_VERSION};
}

PeakRates peak_rates(Isa isa) {
  static std::mutex mutex;
  static std::array<std::optional<PeakRates>, static_cast<size_t>(Isa::NeonDot) + 1> measured;
  const std::scoped_lock lock(mutex);
  std::optional<PeakRates>& rates = measured[std::to_underlying(isa)];
  if (!rates) {
    const auto& loops = kernels_for<PeakLoops>(isa);
    rates = {measure(loops.int8), measure(loops.float32)};
  }
  return *rates;
}

}  // namespace npu
