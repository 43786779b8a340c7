// SPDX-License-Identifier: MIT
#include "tests/soak/workload.h"

#include <numeric>

#include "tests/userspace/runtime/support/checks.h"

namespace npu::test {
namespace {

// It shares no factor with any number of jobs in flight, so each request meets every example.
constexpr int kExamples = 5;

template <class Element>
std::vector<std::byte> bytes_of(const std::vector<Element>& elements) {
  return listed(std::as_bytes(std::span(elements)));
}

std::vector<Example> examples_from(const std::function<Example(int seed)>& make) {
  std::vector<Example> examples(kExamples);
  for (int index = 0; index < kExamples; ++index) examples[index] = make(index + 1);
  return examples;
}

std::vector<Example> scramble_examples(size_t elements, const std::vector<int>& times) {
  return examples_from([&](int seed) {
    const Int8s input = pattern(elements, seed);
    Example example{{bytes_of(input)}};
    for (const int count : times) example.outputs.push_back(bytes_of(scrambled(input, count)));
    return example;
  });
}

// Every sum is a whole number below 2^24, and so exact in any order.
std::vector<Example> dense_examples(size_t inputs, size_t outputs) {
  return examples_from([&](int seed) {
    std::vector<float> features(inputs);
    for (size_t at = 0; at < inputs; ++at) features[at] = static_cast<float>(at % 7 + seed);
    const float total = std::reduce(features.begin(), features.end());
    std::vector<float> sums(outputs);
    for (size_t at = 0; at < outputs; ++at) sums[at] = total * static_cast<float>(at + 1);
    return Example{{bytes_of(features)}, {bytes_of(sums)}};
  });
}

Example gather_example(int seed) {
  std::vector<float> data(4);
  std::iota(data.begin(), data.end(), static_cast<float>(10 * seed));
  return {{bytes_of(data), bytes_of(std::vector{seed % 4})},
          {bytes_of(std::vector{data[seed % 4]})}};
}

Example per_axis_example(int seed) {
  constexpr std::array kScales{0.5F, 0.25F, 3.0F};
  const Int8s input = pattern(6, seed);
  std::vector<float> reals(6);
  for (int at = 0; at < 6; ++at)
    reals[at] = kScales[at % 3] * static_cast<float>(input[at] - at % 3);
  return {{bytes_of(input)}, {bytes_of(reals)}};
}

std::vector<Example> recurrent_examples() {
  const ModelSession session(Model::load_memory(stateful_file()));
  return examples_from([&](int) {
    const std::vector<float> gates(4, 0.25F);
    std::vector<float> result(1);
    session.run({gates}, {result});
    return Example{{bytes_of(gates)}, {bytes_of(result)}};
  });
}

}  // namespace

std::array<Workload, kClients> make_workloads() {
  constexpr npu_priority kLow = NPU_PRIORITY_LOW;
  constexpr npu_priority kNormal = NPU_PRIORITY_NORMAL;
  constexpr npu_priority kHigh = NPU_PRIORITY_HIGH;
  return {{
      {"small", scramble_file({1, 64}), scramble_examples(64, {1}), kHigh, 1, true},
      // Above 64 KiB, the device writes an output where it lies.
      {"image", scramble_file({1, 150, 150, 3}, "NHWC"), scramble_examples(67'500, {1}), kLow, 2,
       true},
      {"three outputs", three_output_file(), scramble_examples(4, {4, 1, 2}), kNormal, 4, false},
      {"square layer", dense_file(256, 256), dense_examples(256, 256), kLow, 3, true},
      {"recurrent", stateful_file(), recurrent_examples(), kNormal, 1, false, true},
      {"gather", gather_file(), examples_from(gather_example), kHigh, 2, false},
      {"wide layer", dense_file(16, 1000), dense_examples(16, 1000), kLow, 4, false},
      {"per axis", per_axis_file(), examples_from(per_axis_example), kNormal, 3, true},
  }};
}

}  // namespace npu::test
