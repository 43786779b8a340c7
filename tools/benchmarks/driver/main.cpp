// SPDX-License-Identifier: MIT
// What npu.ko adds to a job. The script `run` starts this on the host, and then in a guest.
#include <drm/npu_accel.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include <npu/npu.hpp>

#include "base/error.h"
#include "base/unique_fd.h"

namespace npu {
namespace {

constexpr size_t kRounds = 21;
constexpr size_t kSmallJobs = 256;
constexpr size_t kSmallBatch = 16;
constexpr size_t kLargeJobs = 32;

double microseconds_of(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  const auto end = std::chrono::steady_clock::now();
  return std::chrono::duration<double, std::micro>(end - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

double median_of(size_t count, const auto& measure) {
  std::vector<double> values(count);
  std::ranges::generate(values, measure);
  return median(values);
}

// Two batches of jobs on one thread, each job with library buffers of its own.
class Jobs {
 public:
  Jobs(const Device& device, const char* path, size_t batch) : batch_(batch) {
    const Model model = Model::load(path);
    const ModelSession session(model, device, {.threads = 1, .timeout = std::chrono::minutes(1)});
    while (requests_.size() < 2 * batch) {
      const Request& request = requests_.emplace_back(session);
      handles_.push_back(request.get());
      for (size_t index = 0; index < model.info().input_count; ++index) {
        request.bind_input(index, Buffer(device, model.input(index)->size));
      }
      for (size_t index = 0; index < model.info().output_count; ++index) {
        request.bind_output(index, Buffer(device, model.output(index)->size));
      }
    }
    first().run();
  }

  const Request& first() const { return requests_[0]; }

  double run_us() const {
    return microseconds_of([&] { first().run(); });
  }

  // The time for each of `count` jobs, when one batch is submitted while the other runs.
  double pipelined_us(size_t count) const {
    const size_t batches = count / batch_;
    const double total = microseconds_of([&] {
      submit(0);
      for (size_t batch = 0; batch < batches; ++batch) {
        if (batch + 1 < batches) submit(batch + 1);
        for (size_t job = 0; job < batch_; ++job) requests_[first_of(batch) + job].wait();
      }
    });
    return total / static_cast<double>(count);
  }

 private:
  size_t first_of(size_t batch) const { return batch % 2 * batch_; }
  void submit(size_t batch) const { check(npu_submit(&handles_[first_of(batch)], batch_, 0)); }

  size_t batch_;
  std::vector<Request> requests_;
  std::vector<npu_request*> handles_;
};

double ping_us(const UniqueFd& node) {
  drm_npu_ping ping{};
  if (ioctl(node.get(), DRM_IOCTL_NPU_PING, &ping) != 0) fail_errno("cannot ping the device");
  return static_cast<double>(ping.round_trip_ns) / 1000;
}

// As the kernel counts them, for this thread.
double system_calls_per_run(const Request& request) {
  perf_event_attr event{.type = PERF_TYPE_TRACEPOINT, .size = sizeof event};
  std::ifstream("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id") >> event.config;
  const UniqueFd counter(static_cast<int>(syscall(SYS_perf_event_open, &event, 0, -1, -1, 0)));
  if (!counter) fail_errno("cannot count system calls");
  for (size_t job = 0; job < kSmallJobs; ++job) request.run();
  uint64_t calls = 0;
  if (read(counter.get(), &calls, sizeof calls) < 0) fail_errno("cannot count system calls");
  // The read is among them.
  return static_cast<double>(calls - 1) / kSmallJobs;
}

void measure_small(const Device& device, const char* path) {
  const UniqueFd node(open(device.info().name, O_RDWR | O_CLOEXEC));
  if (!node) fail_errno("cannot open {}", device.info().name);
  const Jobs jobs(device, path, kSmallBatch);
  std::vector<double> pings(kRounds);
  std::vector<double> runs(kRounds);
  std::vector<double> pipelined(kRounds);
  for (size_t round = 0; round < kRounds; ++round) {
    pings[round] = median_of(kSmallJobs, [&] { return ping_us(node); });
    runs[round] = median_of(kSmallJobs, [&] { return jobs.run_us(); });
    pipelined[round] = jobs.pipelined_us(kSmallJobs);
  }
  const double bare = median(pings);
  print_to(stdout, "{}\n  doorbell to interrupt  {:10.1f} us\n", path, bare);
  print_to(stdout,
           "  one run                {:10.1f} us, {:.2f} round trips, {:.2f} system calls\n",
           median(runs), median(runs) / bare, system_calls_per_run(jobs.first()));
  print_to(stdout, "  pipelined              {:10.1f} us, {:.2f} round trips\n", median(pipelined),
           median(pipelined) / bare);
}

void measure_large(const Device& device, const char* path, double host_us) {
  const Jobs jobs(device, path, 2);
  const double driver_us = median_of(kRounds, [&] { return jobs.pipelined_us(kLargeJobs); });
  const Jobs own(Device::open("embedded"), path, 1);
  const double guest_us = median_of(3, [&] { return own.run_us(); });
  print_to(stdout, "{}\n  embedded on the host   {:10.1f} us\n", path, host_us);
  print_to(stdout, "  pipelined              {:10.1f} us, {:.1f}% of the host's rate\n", driver_us,
           100 * host_us / driver_us);
  print_to(stdout, "  on the guest's own CPU {:10.1f} us, {:.1f} times as long\n", guest_us,
           guest_us / driver_us);
}

// A mean of as many runs as the pipelined rate is.
double embedded_us(const char* path) {
  const Jobs jobs(Device::open("embedded"), path, 1);
  return median_of(kRounds, [&] {
    double total = 0;
    for (size_t job = 0; job < kLargeJobs; ++job) total += jobs.run_us();
    return total / kLargeJobs;
  });
}

}  // namespace
}  // namespace npu

int main(int count, char** arguments) {
  try {
    if (count == 2) {
      npu::print_to(stdout, "{}\n", npu::embedded_us(arguments[1]));
    } else if (count == 4) {
      const npu::Device device = npu::Device::open();
      npu::measure_large(device, arguments[1], std::stod(arguments[2]));
      npu::measure_small(device, arguments[3]);
    } else {
      std::fputs("usage: driver-benchmark LARGE_MODEL [HOST_MICROSECONDS SMALL_MODEL]\n", stderr);
      return 2;
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "driver-benchmark: error: %s\n", error.what());
    return 1;
  }
}
