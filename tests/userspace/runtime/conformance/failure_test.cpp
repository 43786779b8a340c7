// SPDX-License-Identifier: MIT
#include <thread>

#include "tests/kernel/support/system.h"
#include "tests/userspace/runtime/conformance/fixture.h"

namespace npu::test {
namespace {

class Failures : public Conformance {
 protected:
  // Through the library on the embedded device, and through debugfs in a guest.
  bool can_inject() const { return is_embedded() || in_guest(); }
  void strike_next_job(npu_injection injection) const {
    if (is_embedded()) return device.inject(injection);
    inject(injection == NPU_INJECT_TIMEOUT ? "hang" : "fault");
  }
  void reset_device() const {
    if (!is_embedded()) return inject("reset");
    device.inject(NPU_INJECT_RESET);
    EXPECT_TRUE(gives([&] { works(scrambler); }, NPU_CANCELLED, {"reset"}));
  }
};

constexpr const char* kNoInjection = "faults are injected into npu.ko only in a guest of npu-vm";

TEST_F(Failures, AHangGivesATimeoutAndTheNextJobIsExact) {
  if (!can_inject()) GTEST_SKIP() << kNoInjection;
  const Request request(scrambler, {input}, {output});
  request.set_timeout(100ms);
  strike_next_job(NPU_INJECT_TIMEOUT);
  EXPECT_TRUE(gives([&] { request.run(); }, NPU_TIMEOUT));
  EXPECT_TRUE(gives([&] { request.wait(); }, NPU_TIMEOUT));
  EXPECT_TRUE(works(scrambler));
}

TEST_F(Failures, AFaultFailsOnlyItsOwnJob) {
  if (!can_inject()) GTEST_SKIP() << kNoInjection;
  Int8s second(kElements);
  const Request guilty(scrambler, {input}, {output});
  const Request innocent(scrambler, {input}, {second});
  for (int round = 0; round < 2; ++round) {
    strike_next_job(NPU_INJECT_FAULT);
    submit({guilty.get(), innocent.get()});
    EXPECT_TRUE(gives([&] { guilty.wait(); }, NPU_DEVICE_FAULT));
    EXPECT_TRUE(works(scrambler));
    innocent.wait();
    EXPECT_EQ(second, scrambled(input));
  }
}

TEST_F(Failures, OnlyTheEmbeddedDeviceTakesInjections) {
  EXPECT_EQ((device.info().capabilities & NPU_CAPABILITY_INJECTION) != 0, is_embedded());
  EXPECT_EQ(npu_device_inject(device.get(), NPU_INJECT_FAULT),
            is_embedded() ? NPU_OK : NPU_UNSUPPORTED);
}

TEST_F(Failures, BadDataFailsItsJobWithTheReason) {
  const ModelSession session = load(gather_file());
  const std::array<float, 4> data{1, 2, 3, 4};
  std::array<float, 1> element{};
  EXPECT_TRUE(
      gives([&] { session.run({data, std::array{44}}, {element}); }, NPU_INVALID_ARGUMENT, {"44"}));
  session.run({data, std::array{2}}, {element});
  EXPECT_EQ(element[0], 3);
}

TEST_F(Failures, OptionsOutOfRangeAreRefused) {
  const Duration too_long(device.info().max_timeout_ns + 1);
  EXPECT_TRUE(gives([&] { Request(scrambler).set_timeout(too_long); }, NPU_INVALID_ARGUMENT,
                    {"0 to 60 s"}));
  const npu_session_options options{.struct_size = sizeof options, .priority = 7};
  npu_session* session = nullptr;
  EXPECT_EQ(
      npu_session_create(device.get(), npu_session_model(scrambler.get()), &options, &session),
      NPU_INVALID_ARGUMENT);
}

TEST_F(Failures, ALongJobIsPreemptedCancelledAndTimedOut) {
  const Duration longest(device.info().max_timeout_ns);
  const ModelSession slow = load(slow_file(), {.priority = NPU_PRIORITY_LOW, .timeout = longest});
  Int8s result(1);
  const Request request(slow, {input}, {result});
  request.submit();
  EXPECT_FALSE(request.wait_for(kMoment));
  EXPECT_TRUE(works(scrambler));
  EXPECT_FALSE(request.wait_for(Duration::zero()));
  request.cancel();
  EXPECT_TRUE(gives([&] { request.wait(); }, NPU_CANCELLED));

  request.set_timeout(1ms);
  EXPECT_TRUE(gives([&] { request.run(); }, NPU_TIMEOUT));

  request.set_timeout(Duration::zero());
  const std::jthread canceller([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(kMoment)) request.cancel();
  });
  EXPECT_TRUE(gives([&] { request.run(); }, NPU_CANCELLED));
  EXPECT_TRUE(works(scrambler));
}

class State : public Failures {
 protected:
  float step(const ModelSession& stepped) {
    stepped.run({gates}, {result});
    return result[0];
  }

  const std::array<float, 4> gates{1, 1, 1, 1};
  std::array<float, 1> result{};
  const ModelSession session = load(stateful_file());
  const float first = step(session);
};

TEST_F(State, BelongsToASessionUntilItIsReset) {
  const float second = step(session);
  EXPECT_GT(second, first);
  EXPECT_EQ(step(load(stateful_file())), first);
  session.reset_state();
  EXPECT_EQ(step(session), first);
  EXPECT_EQ(step(session), second);
}

TEST_F(State, IsStillResetWhenTheNextJobNeverRuns) {
  const Barrier barrier(device);
  const Request request(session, {gates}, {result});
  session.reset_state();
  request.set_fence(barrier.fd());
  request.submit();
  request.cancel();
  EXPECT_TRUE(gives([&] { request.wait(); }, NPU_CANCELLED));
  EXPECT_EQ(step(session), first);
}

TEST_F(State, ThatADeviceResetTookIsAnErrorUntilItIsReset) {
  if (!can_inject()) GTEST_SKIP() << kNoInjection;
  reset_device();
  EXPECT_TRUE(works(scrambler));
  EXPECT_TRUE(gives([&] { step(session); }, NPU_STATE_LOST));
  EXPECT_TRUE(gives([&] { step(session); }, NPU_STATE_LOST));
  session.reset_state();
  EXPECT_EQ(step(session), first);
}

}  // namespace
}  // namespace npu::test
