// SPDX-License-Identifier: MIT
// Submits one job of any model, on zeroed device buffers, and prints where its time went.
#include <cinttypes>
#include <cstdio>

#include <npu/npu.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: npu-example-cpp MODEL\n", stderr);
    return 2;
  }

  const npu::Model model = npu::Model::load(argv[1]);
  const npu::Device device = npu::Device::open();
  const npu::ModelSession session(model, device);

  // A request keeps its buffers alive.
  const npu::Request request(session);
  for (size_t index = 0; index < model.info().input_count; ++index) {
    request.bind_input(index, npu::Buffer(device, model.input(index).size()));
  }
  for (size_t index = 0; index < model.info().output_count; ++index) {
    request.bind_output(index, npu::Buffer(device, model.output(index).size()));
  }
  request.set_timeout(std::chrono::seconds(5));
  request.set_profiling(NPU_PROFILE_OPERATORS);

  request.submit();
  // This thread is free until it waits.
  request.wait();

  const npu_profile profile = request.profile();
  for (size_t index = 0; index < profile.operator_count; ++index) {
    const npu_operator& step = model.operator_at(index);
    std::printf("%-16s %12" PRIu64 " MACs %10" PRId64 " ns\n", step.type, step.macs,
                profile.operator_ns[index]);
  }
  std::printf("Computed for %" PRId64 " ns on %s, with %s.\n", profile.compute_ns,
              device.info().name, device.info().isa);
} catch (const npu::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
