// SPDX-License-Identifier: MIT
// How long a high-priority job waits while low-priority ones keep the default device busy.
#include <algorithm>
#include <cstdio>
#include <deque>
#include <random>
#include <thread>

#include <npu/npu.hpp>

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
  std::mt19937 random(1);
  std::vector<int64_t> waits(kJobs);
  for (int64_t& wait : waits) {
    std::this_thread::sleep_for(std::chrono::microseconds(200 + random() % 1000));
    urgent.request.run();
    wait = urgent.request.profile().queue_ns / 1000;
  }
  std::ranges::sort(waits);
  std::printf("%s: waited %ld us in the median, %ld us at the 99th percentile, %ld us at most\n",
              device.info().name, waits[kJobs / 2], waits[kJobs * 99 / 100], waits.back());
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
