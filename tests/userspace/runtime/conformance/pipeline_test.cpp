// SPDX-License-Identifier: MIT
#include <atomic>
#include <thread>

#include "tests/userspace/runtime/conformance/fixture.h"

namespace npu::test {
namespace {

using Pipelines = Conformance;

TEST_F(Pipelines, ReturnTasksInOrderFromSeveralDevices) {
  constexpr uint32_t kTasks = 40;
  const Model model = Model::load_memory(scramble_file({1, kElements}));
  const std::array sessions{ModelSession(model, device), ModelSession(model, Device::open())};
  std::vector<Int8s> inputs;
  inputs.reserve(kTasks);
  for (uint32_t task = 0; task < kTasks; ++task) inputs.push_back(pattern(kElements, task));
  std::vector<Int8s> outputs(kTasks, Int8s(kElements));

  const Pipeline pipeline(sessions);
  const std::jthread producer([&] {
    for (uint32_t task = 0; task < kTasks; ++task) {
      EXPECT_EQ(pipeline.put({inputs[task]}, {outputs[task]}, &outputs[task]), task + 1);
    }
    pipeline.close();
  });
  uint32_t taken = 0;
  std::array<int, 2> shares{};
  while (const std::optional<FinishedTask> task = pipeline.take()) {
    EXPECT_EQ(task->status, NPU_OK);
    EXPECT_EQ(task->id, taken + 1);
    EXPECT_EQ(*static_cast<Int8s*>(task->context), scrambled(inputs[taken++]));
    EXPECT_GT(task->compute_ns, 0);
    ++shares.at(task->session);
  }
  EXPECT_EQ(taken, kTasks);
  EXPECT_GT(shares[0], 0);
  EXPECT_GT(shares[1], 0);
}

TEST_F(Pipelines, AreBounded) {
  Int8s second(kElements);
  const Pipeline pipeline(scrambler, 2);
  EXPECT_FALSE(pipeline.try_take());
  EXPECT_EQ(pipeline.put({input}, {output}), 1);
  EXPECT_THROW(pipeline.put({input}, {{second.data(), 1}}), Error);
  EXPECT_EQ(pipeline.put({input}, {second}), 2);
  EXPECT_EQ(pipeline.put({input}, {second}, nullptr, kMoment), std::nullopt);

  EXPECT_TRUE(pipeline.drain(kPatience));
  EXPECT_EQ(second, scrambled(input));
  EXPECT_EQ(pipeline.pending(), 2);
  EXPECT_EQ(pipeline.try_take().value().id, 1);
  EXPECT_EQ(pipeline.put({input}, {output}, nullptr, Duration::zero()), 3);
  pipeline.close();
  EXPECT_TRUE(gives([&] { pipeline.put({input}, {output}); }, NPU_INVALID_ARGUMENT, {"closed"}));
}

TEST_F(Pipelines, GoRoundASessionThatIsHeldUp) {
  const std::array sessions{load(scramble_file({1, kElements})),
                            load(scramble_file({1, kElements}))};
  const Barrier barrier(device);
  Int8s unused(kElements);
  const Request blocker(sessions[0], {input}, {unused});
  blocker.set_fence(barrier.fd());
  blocker.submit();
  const Pipeline pipeline(sessions);
  for (int round = 0; round < 3; ++round) {
    pipeline.put({input}, {output});
    EXPECT_EQ(pipeline.take(kPatience).value().session, 1);
  }
}

TEST_F(Pipelines, SayWhichTaskFailed) {
  const std::array<float, 4> data{1, 2, 3, 4};
  const std::array positions{0, 44, 3};
  std::array<float, 3> elements{};
  const Pipeline pipeline(load(gather_file()));
  for (size_t task = 0; task < 3; ++task) {
    pipeline.put({data, {&positions[task], 4}}, {{&elements[task], 4}});
  }
  EXPECT_EQ(pipeline.take().value().status, NPU_OK);
  const FinishedTask failed = pipeline.take().value();
  EXPECT_EQ(failed.id, 2);
  EXPECT_EQ(failed.status, NPU_INVALID_ARGUMENT);
  EXPECT_TRUE(failed.message.contains("44"));
  EXPECT_EQ(pipeline.take().value().status, NPU_OK);
  EXPECT_EQ(elements[2], 4);
}

TEST_F(Pipelines, GiveEachTaskToOneOfSeveralConsumers) {
  constexpr int kTasks = 60;
  std::vector<Int8s> outputs(kTasks, Int8s(kElements));
  const Pipeline pipeline(scrambler);
  std::atomic<uint64_t> sum = 0;
  {
    const auto consume = [&] {
      while (const std::optional<FinishedTask> task = pipeline.take()) sum += task->id;
    };
    const std::array consumers{std::jthread(consume), std::jthread(consume)};
    for (Int8s& each : outputs) pipeline.put({input}, {each});
    pipeline.close();
  }
  EXPECT_EQ(sum, kTasks * (kTasks + 1) / 2);
}

TEST_F(Pipelines, RefuseUnlikeSessionsAndTooGreatADepth) {
  const std::array unlike{load(scramble_file({4})), load(scramble_file({5}))};
  EXPECT_TRUE(gives([&] { Pipeline(unlike, 0); }, NPU_INVALID_ARGUMENT, {"session 1"}));
  EXPECT_TRUE(gives([&] { Pipeline(scrambler, 1 << 20); }, NPU_LIMIT_EXCEEDED));
}

}  // namespace
}  // namespace npu::test
