// SPDX-License-Identifier: MIT
// How long a high-priority job waits while low-priority ones keep the default device busy.
#include <drm/npu_accel.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <functional>
#include <random>
#include <thread>

#include <npu/npu.hpp>

#include "base/error.h"
#include "base/unique_fd.h"

namespace {

constexpr int kFloodSessions = 4;
constexpr size_t kJobs = 2000;

// A request on zeroed buffers.
struct Job {
  Job(const npu::Device& device, const npu::Model& model, npu_priority priority)
      : session(model, device, {.threads = 1, .priority = priority}), request(session) {
    for (size_t index = 0; index < model.info().input_count; ++index) {
      request.bind_input(index, npu::Buffer(device, model.input(index)->size));
    }
    for (size_t index = 0; index < model.info().output_count; ++index) {
      request.bind_output(index, npu::Buffer(device, model.output(index)->size));
    }
  }

  npu::ModelSession session;
  npu::Request request;
};

void flood(const std::stop_token& stop, const Job& job) {
  while (!stop.stop_requested()) job.request.run();
}

// `run_urgent_job` returns how long the job waited, in nanoseconds.
void report_waits(const std::string& title, const std::function<int64_t()>& run_urgent_job) {
  std::mt19937 random(1);
  std::vector<int64_t> waits(kJobs);
  for (int64_t& wait : waits) {
    std::this_thread::sleep_for(std::chrono::microseconds(200 + random() % 1000));
    wait = run_urgent_job() / 1000;
  }
  std::ranges::sort(waits);
  npu::print_to(stdout, "{}: {} us in the median, {} us at the 99th percentile, {} us at most\n",
                title, waits[kJobs / 2], waits[kJobs * 99 / 100], waits.back());
}

template <class Argument>
Argument call(const npu::UniqueFd& node, unsigned long request, Argument argument) {
  if (::ioctl(node.get(), request, &argument) != 0) npu::fail_errno("ioctl {:#x}", request);
  return argument;
}

// libnpu does not pass on the device's own figure, so these jobs are empty ones, sent directly.
void report_device_waits(const char* path) {
  const npu::UniqueFd node(::open(path, O_RDWR | O_CLOEXEC));
  const uint32_t queue =
      call(node, DRM_IOCTL_NPU_QUEUE_CREATE, drm_npu_queue_create{DRM_NPU_PRIORITY_HIGH}).queue;
  const drm_npu_job job{.type = DRM_NPU_JOB_NOP};
  const drm_npu_submit submit{queue, 0, {reinterpret_cast<uintptr_t>(&job), 1, sizeof job}};
  report_waits(npu::formatted("{}, from the device seeing a job to its start", path), [&] {
    const uint64_t sequence = call(node, DRM_IOCTL_NPU_SUBMIT, submit).sequence;
    const drm_npu_wait wait{.queue = queue, .sequence = sequence, .deadline_ns = INT64_MAX};
    return call(node, DRM_IOCTL_NPU_WAIT, wait).result.device_wait_ns;
  });
}

void measure(const char* flood_path, const char* urgent_path) {
  const npu::Device device = npu::Device::open();
  const npu::Model flood_model = npu::Model::load(flood_path);
  std::deque<Job> flooding;
  std::vector<std::jthread> threads(kFloodSessions);
  for (std::jthread& thread : threads) {
    thread = std::jthread(flood,
                          std::cref(flooding.emplace_back(device, flood_model, NPU_PRIORITY_LOW)));
  }

  const Job urgent(device, npu::Model::load(urgent_path), NPU_PRIORITY_HIGH);
  urgent.request.set_profiling(NPU_PROFILE_JOB);
  const char* const name = device.info().name;
  report_waits(npu::formatted("{}, from submission to the end, less execution", name), [&] {
    urgent.request.run();
    return urgent.request.profile().queue_ns;
  });
  if (std::string_view(device.info().transport) != "embedded") report_device_waits(name);
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) {
    std::fprintf(stderr, "usage: scheduling-benchmark FLOOD_MODEL URGENT_MODEL\n");
    return 2;
  }
  try {
    measure(arguments[1], arguments[2]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "scheduling-benchmark: error: %s\n", error.what());
    return 1;
  }
}
