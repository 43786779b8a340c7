// SPDX-License-Identifier: MIT
#include <pthread.h>

#include <csignal>
#include <future>
#include <thread>

#include "tests/kernel/support/system.h"
#include "tests/userspace/runtime/conformance/fixture.h"

namespace npu::test {
namespace {

npu_status status_of(const Request& request) {
  return npu_request_wait(request.get(), kPatience.count());
}

class Jobs : public Conformance {
 protected:
  // Submits a request that cannot start until the barrier opens.
  void hold(const Request& held) {
    held.set_fence(barrier.fd());
    held.submit();
  }

  Barrier barrier{device};
  const Request request{scrambler, {input}, {output}};
};

TEST_F(Jobs, AreAwaitedWithATimeLimitOrPolled) {
  EXPECT_TRUE(gives([&] { request.wait(); }, NPU_INVALID_ARGUMENT, {"not been submitted"}));
  hold(request);
  EXPECT_EQ(npu_request_wait(request.get(), 0), NPU_BUSY);
  EXPECT_FALSE(request.wait_for(kMoment));
  EXPECT_TRUE(gives([&] { request.submit(); }, NPU_BUSY));
  EXPECT_TRUE(gives([&] { request.bind_input(0, input); }, NPU_BUSY));
  barrier.open();
  EXPECT_TRUE(eventually([&] { return request.wait_for(Duration::zero()); }));
  EXPECT_EQ(output, scrambled(input));
  EXPECT_EQ(status_of(request), NPU_OK);
}

TEST_F(Jobs, MakeTheirDescriptorReadableWhenTheyEnd) {
  hold(request);
  const int fd = request.fd();
  EXPECT_FALSE(is_readable(fd, kMoment));
  barrier.open();
  ASSERT_TRUE(is_readable(fd, kPatience));
  EXPECT_EQ(npu_request_wait(request.get(), 0), NPU_OK);
  EXPECT_EQ(output, scrambled(input));

  Barrier second(device);
  request.set_fence(second.fd());
  request.submit();
  EXPECT_FALSE(is_readable(fd, kMoment));
  second.open();
  EXPECT_TRUE(is_readable(fd, kPatience));
}

TEST_F(Jobs, CallBackWithTheirOutputsInPlace) {
  std::promise<void> done;
  int rounds = 0;
  Request repeated(scrambler, {input}, {output});
  const auto caller = std::this_thread::get_id();
  auto callback = [&](npu_status status) {
    EXPECT_EQ(status, NPU_OK);
    EXPECT_NE(std::this_thread::get_id(), caller);
    EXPECT_EQ(std::exchange(output, Int8s(kElements)), scrambled(input));
    if (++rounds == 3) return done.set_value();
    repeated.bind_output(0, output);
    repeated.submit();
  };
  repeated.set_callback(callback);
  repeated.submit();
  EXPECT_EQ(done.get_future().wait_for(kPatience), std::future_status::ready);
  repeated = {};
}

TEST_F(Jobs, MayDestroyEverythingFromTheirCallback) {
  using Promise = std::promise<npu_status>;
  auto* context = new Promise;
  std::future<npu_status> done = context->get_future();
  npu_request* last_owner = nullptr;
  check(npu_request_create(load(scramble_file({1, kElements})).get(), &last_owner));
  const npu_binding source = Memory(input).view();
  const npu_binding result = Memory(output).view();
  check(npu_request_bind_input(last_owner, 0, &source));
  check(npu_request_bind_output(last_owner, 0, &result));
  const npu_callback callback = [](npu_request* own, npu_status status, void* given) {
    const std::unique_ptr<Promise> owned(static_cast<Promise*>(given));
    npu_request_destroy(own);
    owned->set_value(status);
  };
  check(npu_request_set_callback(last_owner, callback, context));
  check(npu_request_submit(last_owner));
  EXPECT_EQ(done.get(), NPU_OK);
  EXPECT_EQ(device.usage().sessions, 1);
}

TEST_F(Jobs, AllocateNothingOncePrepared) {
  const Request next(scrambler, {buffer_of(input)}, {Buffer(device, kElements)});
  next.set_profiling(NPU_PROFILE_OPERATORS);
  next.fd();
  const TensorFormat shifted{.dtype = dtype("uint8")};
  const auto round = [&] {
    request.run();
    request.submit();
    request.wait_for(Duration::zero());
    request.wait();
    submit({request.get(), next.get()}, NPU_SUBMIT_CHAIN);
    next.wait();
    scrambler.run({{input, shifted}}, {output});
  };
  round();
  const uint64_t before = allocations();
  for (int count = 0; count < 10; ++count) round();
  EXPECT_EQ(allocations(), before);
  const Request counted(scrambler);
  EXPECT_GT(allocations(), before);
}

TEST_F(Jobs, ThatWaitForAFenceHoldUpOnlyTheirOwnSession) {
  hold(request);
  Int8s second(kElements);
  const Request behind(scrambler, {input}, {second});
  behind.submit();
  EXPECT_TRUE(works(load(scramble_file({1, kElements}))));
  EXPECT_FALSE(behind.wait_for(kMoment));
  barrier.open();
  EXPECT_EQ(status_of(behind), NPU_OK);
  EXPECT_EQ(npu_request_wait(request.get(), 0), NPU_OK);
}

TEST_F(Jobs, AreBoundedByTheQueueAndKeepTheirResults) {
  hold(request);
  std::vector<Int8s> results(device.info().queue_depth, Int8s(kElements));
  std::vector<Request> requests;
  requests.reserve(results.size());
  for (Int8s& result : results)
    requests.emplace_back(scrambler, MemoryList{input}, MemoryList{result});
  for (size_t index = 1; index < requests.size(); ++index) requests[index].submit();
  EXPECT_TRUE(gives([&] { requests[0].submit(); }, NPU_BUSY, {"unfinished"}));
  barrier.open();
  for (int round = 0; round < 300; ++round) requests[0].run();
  for (const Request& each : requests) EXPECT_EQ(status_of(each), NPU_OK);
  EXPECT_EQ(results, std::vector(results.size(), scrambled(input)));
}

TEST_F(Jobs, AreCancelledWhileTheyWait) {
  hold(request);
  request.cancel();
  EXPECT_EQ(status_of(request), NPU_CANCELLED);
  request.cancel();
  request.run();
  EXPECT_EQ(output, scrambled(input));
}

TEST_F(Jobs, AreCancelledByDestruction) {
  npu_status seen = NPU_OK;
  auto callback = [&](npu_status status) { seen = status; };
  {
    const Request doomed(scrambler, {input}, {output});
    doomed.set_callback(callback);
    hold(doomed);
  }
  EXPECT_EQ(seen, NPU_CANCELLED);
}

TEST_F(Jobs, LetASignalInterruptTheWait) {
  struct sigaction action{};
  action.sa_handler = [](int) {};
  ASSERT_EQ(::sigaction(SIGUSR1, &action, nullptr), 0);
  hold(request);
  {
    const std::jthread sender([waiter = ::pthread_self()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(kMoment)) {
        ::pthread_kill(waiter, SIGUSR1);
      }
    });
    EXPECT_EQ(npu_request_wait(request.get(), NPU_FOREVER), NPU_INTERRUPTED);
  }
  barrier.open();
  request.wait();
  EXPECT_EQ(output, scrambled(input));
}

TEST_F(Jobs, AreProfiledByOperator) {
  const ModelSession session = load(dense_file(128, 64));
  const std::vector<float> features(128, 1);
  std::vector<uint16_t> sums(64);
  const Request profiled(session, {features}, {{sums, {.dtype = dtype("float16")}}});
  profiled.run();
  EXPECT_TRUE(gives([&] { profiled.profile(); }, NPU_INVALID_ARGUMENT, {"profiling"}));

  profiled.set_profiling(NPU_PROFILE_OPERATORS);
  hold(profiled);
  std::this_thread::sleep_for(kMoment);
  barrier.open();
  profiled.wait();
  const npu_profile profile = profiled.profile();
  EXPECT_GE(profile.queue_ns, kMoment.count() / 2);
  EXPECT_GT(profile.transfer_ns, 0);
  ASSERT_EQ(profile.operator_count, 2);
  EXPECT_GT(profile.operator_ns[0], 0);
  EXPECT_LE(profile.operator_ns[0] + profile.operator_ns[1], profile.compute_ns);
}

// Three scramblings through two sessions, handed on in buffers.
class Chains : public Jobs {
 protected:
  void submit_chain() { submit({first.get(), second.get(), third.get()}, NPU_SUBMIT_CHAIN); }

  const ModelSession other = load(scramble_file({1, kElements}));
  const Buffer between{device, 2 * kElements};
  const Request first{scrambler, {input}, {between}};
  const Request second{other, {between}, {{between, kElements}}};
  const Request third{other, {{between, kElements}}, {output}};
};

TEST_F(Chains, RunInOrderAcrossSessions) {
  first.set_fence(barrier.fd());
  submit_chain();
  EXPECT_FALSE(second.wait_for(kMoment));
  barrier.open();
  EXPECT_EQ(status_of(third), NPU_OK);
  EXPECT_EQ(output, scrambled(input, 3));
}

TEST_F(Chains, StopAtAFailure) {
  first.set_fence(barrier.fd());
  submit_chain();
  first.cancel();
  EXPECT_TRUE(gives([&] { second.wait(); }, NPU_CANCELLED, {"did not run"}));
  EXPECT_TRUE(gives([&] { third.wait(); }, NPU_CANCELLED, {"did not run"}));
  EXPECT_EQ(output, Int8s(kElements));
  submit_chain();
  EXPECT_EQ(status_of(third), NPU_OK);
  EXPECT_EQ(output, scrambled(input, 3));
}

TEST_F(Chains, LetALaterJobBeCancelledFirst) {
  first.set_fence(barrier.fd());
  submit_chain();
  second.cancel();
  EXPECT_EQ(status_of(second), NPU_CANCELLED);
  barrier.open();
  EXPECT_EQ(status_of(first), NPU_OK);
  EXPECT_EQ(status_of(third), NPU_CANCELLED);
}

TEST_F(Chains, AreRefusedWhole) {
  Int8s plain(kElements);
  first.bind_output(0, plain);
  second.bind_input(0, plain);
  EXPECT_TRUE(gives([&] { submit_chain(); }, NPU_INVALID_ARGUMENT, {"plain memory"}));
  EXPECT_TRUE(gives([&] { submit({first.get(), first.get()}); }, NPU_INVALID_ARGUMENT, {"twice"}));
  EXPECT_TRUE(gives([&] { submit({first.get(), Request(other).get()}); }, NPU_INVALID_ARGUMENT));
  const Request foreign(ModelSession(Model::load_memory(scramble_file({1}))), {input}, {output});
  EXPECT_TRUE(
      gives([&] { submit({first.get(), foreign.get()}); }, NPU_INVALID_ARGUMENT, {"one device"}));
  EXPECT_TRUE(gives([&] { first.wait(); }, NPU_INVALID_ARGUMENT, {"not been submitted"}));
}

TEST_F(Chains, WithoutTheFlagAreIndependent) {
  first.set_fence(barrier.fd());
  submit({first.get(), request.get()});
  first.cancel();
  EXPECT_EQ(status_of(request), NPU_OK);
  EXPECT_EQ(output, scrambled(input));
}

}  // namespace
}  // namespace npu::test
