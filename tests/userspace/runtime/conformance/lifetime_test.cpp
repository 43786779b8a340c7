// SPDX-License-Identifier: MIT
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "tests/kernel/support/system.h"
#include "tests/userspace/runtime/conformance/fixture.h"

namespace npu::test {
namespace {

using Lifetimes = Conformance;
using Threads = Conformance;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// A sanitizer maps memory as it goes, and finds leaks itself.
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

struct Resources {
  size_t descriptors = matching_paths("/proc/self/fd/*").size();
  int64_t mapped_pages = kSanitized ? 0 : std::stoll(read_text("/proc/self/statm"));
  int64_t resident_kib = kSanitized ? 0 : number_after(read_text("/proc/self/status"), "RssAnon:");
  int64_t mappings = kSanitized ? 0 : std::ranges::count(read_text("/proc/self/maps"), '\n');
};

// The allocator may keep a little of what it was given.
void expect_no_growth(const Resources& before) {
  const Resources after;
  EXPECT_EQ(after.descriptors, before.descriptors);
  EXPECT_LE(after.mapped_pages, before.mapped_pages + 64);
  EXPECT_LE(after.resident_kib, before.resident_kib + 512);
  EXPECT_LE(after.mappings, before.mappings);
}

// Emulation and sanitizers are slow, and get fewer rounds unless NPU_ALL_ROUNDS is 1.
int rounds(int on_a_host, int emulated) {
  const bool slow = in_guest() || kSanitized;
  return slow && setting("NPU_ALL_ROUNDS", 0) == 0 ? emulated : on_a_host;
}

TEST_F(Lifetimes, ObjectsMayBeDestroyedInAnyOrder) {
  const ModelFile file = scramble_file({1, kElements});
  std::array order{0, 1, 2, 3, 4};
  int count = 0;
  do {
    if (count++ % rounds(1, 7) != 0) continue;
    Device own = Device::open();
    Model model = Model::load_memory(file);
    ModelSession session(model, own);
    Buffer buffer(own, kElements);
    Request request(session, {buffer}, {output});
    for (const int object : order) {
      if (request) request.submit();
      if (object == 0) own = {};
      if (object == 1) model = {};
      if (object == 2) session = {};
      if (object == 3) buffer = {};
      if (object == 4) request = {};
      if (!request) continue;
      request.wait();
      ASSERT_EQ(output, scrambled(Int8s(kElements)));
      std::fill(output.begin(), output.end(), 0);
    }
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_F(Lifetimes, UnloadingOneModelLeavesTheOthers) {
  const uint64_t before = device.usage().session_bytes;
  {
    const Model model = Model::load_memory(dense_file(64, 64));
    const ModelSession second(model, device);
    const npu_footprint footprint = model.footprint(device);
    EXPECT_EQ(device.usage().session_bytes - before,
              footprint.packed_weight_bytes + footprint.scratch_bytes);
  }
  EXPECT_EQ(device.usage().session_bytes, before);
  EXPECT_TRUE(works(scrambler));
}

TEST_F(Lifetimes, ARunKeepsNoBuffer) {
  scrambler.run({buffer_of(input)}, {output});
  EXPECT_EQ(device.usage().buffers, 0);
}

TEST_F(Lifetimes, BuffersLeakNothing) {
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit few{256, usual.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &few);
  const Resources before;
  for (int round = 0; round < rounds(100'000, 300); ++round) {
    const Buffer buffer(device, 4096, round % 16 == 0 ? uint32_t{NPU_BUFFER_EXPORTABLE} : 0U);
    if (round % 16 == 0) Buffer::import_fd(device, UniqueFd(buffer.export_fd()).get());
  }
  expect_no_growth(before);
  ::setrlimit(RLIMIT_NOFILE, &usual);
}

TEST_F(Lifetimes, ModelsLeakNothing) {
  const ModelFile file = scramble_file({1, kElements});
  const auto cycle = [&] {
    const ModelSession session = load(file);
    const Request request(session, {input}, {output});
    request.fd();
    request.submit();
    request.wait();
  };
  for (int round = 0; round < 3; ++round) cycle();
  const Resources before;
  for (int round = 0; round < rounds(1000, 70); ++round) cycle();
  expect_no_growth(before);
  EXPECT_EQ(device.usage().sessions, 1);
}

TEST_F(Lifetimes, AProcessThatIsKilledLeavesTheDeviceToTheOthers) {
  const UniqueFd running(::eventfd(0, 0));
  const ModelFile file = slow_file();
  Child other([&] {
    Int8s result(1);
    const ModelSession session(Model::load_memory(file), Device::open(), {.threads = 1});
    ::eventfd_write(running.get(), 1);
    while (true) session.run({input}, {result});
    return 1;
  });
  ASSERT_TRUE(is_readable(running.get(), kPatience));
  for (uint32_t seed = 0; seed < 10; ++seed) EXPECT_TRUE(works(scrambler, seed));
  other.kill();
  EXPECT_TRUE(works(scrambler));
}

TEST_F(Lifetimes, HighPriorityNeedsAPrivilegeOnlyOnASharedDevice) {
  const Model model = Model::load_memory(scramble_file({1, kElements}));
  Child unprivileged([&] {
    const Device own = Device::open();
    if (::geteuid() == 0) drop_privileges();
    const npu_session_options options{sizeof options, 1, NPU_PRIORITY_HIGH};
    npu_session* session = nullptr;
    return npu_session_create(own.get(), model.get(), &options, &session);
  });
  EXPECT_EQ(unprivileged.wait(), is_embedded() ? NPU_OK : NPU_PERMISSION_DENIED);
}

TEST_F(Lifetimes, AUserWithNoRightToAnyDeviceRunsAModel) {
  const ModelFile file = scramble_file({1, kElements});
  Child unprivileged([&] {
    if (::geteuid() == 0) drop_privileges();
    const ModelSession session(Model::load_memory(file), Device::open("embedded"), {.threads = 1});
    return works(session) && std::string_view(session.device_info().name) == "embedded" ? 0 : 1;
  });
  EXPECT_EQ(unprivileged.wait(), 0);
}

TEST_F(Threads, ShareSessionsAndTheirDevice) {
  const ModelSession low = load(scramble_file({1, kElements}), {.priority = NPU_PRIORITY_LOW});
  const auto synchronous = [&](const ModelSession* session, uint32_t seed) {
    for (int round = 0; round < rounds(300, 40); ++round)
      EXPECT_TRUE(works(*session, seed + round));
  };
  const auto asynchronous = [&](const ModelSession* session, bool watched) {
    Int8s result(kElements);
    const Request request(*session, {input}, {result});
    if (watched) request.fd();
    for (int round = 0; round < rounds(300, 40); ++round) {
      request.submit();
      request.wait();
      EXPECT_EQ(std::exchange(result[0], 0), scramble(input[0]));
    }
  };
  const std::array threads{
      std::jthread(synchronous, &scrambler, 0),     std::jthread(synchronous, &scrambler, 1000),
      std::jthread(synchronous, &low, 2000),        std::jthread(asynchronous, &scrambler, false),
      std::jthread(asynchronous, &scrambler, true), std::jthread(asynchronous, &low, false)};
}

TEST_F(Threads, AllLearnOfOneJobsEnd) {
  Barrier barrier(device);
  const Request request(scrambler, {input}, {output});
  request.set_fence(barrier.fd());
  request.submit();
  const auto wait = [&] {
    EXPECT_TRUE(request.wait_for(kPatience));
    EXPECT_EQ(output, scrambled(input));
  };
  const std::array waiters{std::jthread(wait), std::jthread(wait), std::jthread(wait)};
  EXPECT_FALSE(request.wait_for(kMoment));
  barrier.open();
}

TEST_F(Threads, ShareAModel) {
  const Model model = Model::load_memory(dense_file(256, 256));
  const std::vector<float> features(256, 1);
  const auto use = [&](uint32_t threads) {
    EXPECT_STREQ(model.operator_at(0).type, "FullyConnected");
    std::vector<float> sums(256);
    const ModelSession session(model, device, {.threads = threads});
    EXPECT_EQ(session.threads(), std::min(threads, device.info().cores));
    session.run({features}, {sums});
    EXPECT_EQ(sums.back(), 256 * 256);
  };
  const std::array threads{std::jthread(use, 1), std::jthread(use, 2), std::jthread(use, 1000)};
}

}  // namespace
}  // namespace npu::test
