// SPDX-License-Identifier: MIT
// A device that breaks its contract, over the guest's real transport. The test writes the device's
// side of the shared memory and raises its interrupt.
#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <random>

#include "tests/kernel/life_cycle/shared_memory.h"
#include "tests/kernel/support/client.h"
#include "tests/kernel/support/device_control.h"
#include "tests/kernel/support/system.h"

namespace npu::test {
namespace {

// Copies of the descriptors that the local service holds for files of this name.
std::vector<UniqueFd> borrow_from_service(const std::string& name) {
  std::vector<UniqueFd> copies;
  for (const std::string& link : matching_paths("/proc/[0-9]*/fd/*")) {
    std::array<char, 64> target{};
    if (readlink(link.c_str(), target.data(), target.size() - 1) < 0 || target.data() != name) {
      continue;
    }
    const int64_t process = number_after(link, "/proc/");
    if (!read_text(formatted("/proc/{}/cgroup", process)).contains("/device/0")) continue;
    const UniqueFd handle(static_cast<int>(syscall(SYS_pidfd_open, process, 0)));
    copies.emplace_back(
        static_cast<int>(syscall(SYS_pidfd_getfd, handle.get(), number_after(link, "/fd/"), 0)));
  }
  require(!copies.empty(), Code::NotFound, "the service does not hold {}", name);
  return copies;
}

class FaultyDevice : public testing::Test {
 protected:
  FaultyDevice() {
    if (local_) {
      events_ = borrow_from_service("anon_inode:[eventfd]");
    } else {
      registers_ = Mapping(kPage, PROT_READ | PROT_WRITE, MAP_SHARED, bar(0).get());
    }
  }

  // The worker's own counters no longer agree with what the test wrote.
  void TearDown() override {
    inject("reset");
    EXPECT_TRUE(client.works());
  }

  void interrupt() const {
    // The service's doorbells ring too, which is as harmless.
    for (const UniqueFd& event : events_) eventfd_write(event.get(), 1);
    // The guest is peer 0, and can ring its own first vector.
    if (!local_) *reinterpret_cast<volatile uint32_t*>(registers_.data() + NPU_PCI_DOORBELL) = 0;
  }

  // Returns once the job runs, on `ring`.
  uint64_t start_endless_job() {
    const uint64_t job = queue.submit(Job::endless());
    EXPECT_TRUE(eventually([&] { return std::atomic_ref(ring.activity) != NPU_ACTIVITY_NONE; }));
    return job;
  }

  npu_completion& next_completion() { return ring.completions[ring.completed % NPU_RING_DEPTH]; }
  void advance(uint32_t commands) { std::atomic_ref(ring.completed) = ring.completed + commands; }
  uint32_t new_resets() const { return client.usage().device_resets - earlier_resets_; }

  const Client client;
  const Queue queue = client.create_queue();

 private:
  static UniqueFd bar(int index) {
    return open_file(formatted("{}/resource{}", sysfs_path(0), index));
  }

  const bool local_ = client.device().transport == DRM_NPU_TRANSPORT_LOCAL;
  const uint32_t earlier_resets_ = client.usage().device_resets;
  std::vector<UniqueFd> events_;
  Mapping registers_;

 protected:
  const SharedMemory shared =
      local_ ? SharedMemory(borrow_from_service("/dev/" NPU_LOCAL_NODE_NAME).front())
             : SharedMemory(bar(2));
  npu_ring& ring = shared.work().rings[0];
};

// An idle device has no watchdog, so this also shows that the test's interrupts arrive.
TEST_F(FaultyDevice, ThatReportsACrashIsReset) {
  shared.control().crashed = shared.control().request;
  interrupt();
  EXPECT_TRUE(eventually([&] { return new_resets() == 1; }));
}

TEST_F(FaultyDevice, EndsNoJobWithSpuriousInterrupts) {
  const uint64_t job = start_endless_job();
  for (int count = 0; count < 200; ++count) {
    interrupt();
    usleep(100);
  }
  EXPECT_TRUE(queue.stays_pending(job));
  EXPECT_EQ(new_resets(), 0U);
}

TEST_F(FaultyDevice, OnlyDelaysAJobWithALostInterrupt) {
  const uint64_t job = start_endless_job();
  next_completion() = {.status = NPU_STATUS_OK};
  advance(1);
  EXPECT_EQ(queue.status(job), DRM_NPU_STATUS_OK);
  EXPECT_EQ(new_resets(), 0U);
}

TEST_F(FaultyDevice, IsResetForAWildIndexAndRunsItsJobsAgain) {
  const Buffer source = client.filled_buffer(1);
  const Buffer target = client.create_buffer();
  for (const uint32_t step : {uint32_t{NPU_RING_DEPTH + 1}, 0x80000000U, UINT32_MAX}) {
    fill(target.bytes(), 2);
    const uint64_t job = start_endless_job();
    const uint64_t copy = queue.submit(Job::copy(source.read(), target.write()));
    const uint32_t generation = shared.control().request;
    advance(step);
    interrupt();
    ASSERT_TRUE(eventually([&] { return shared.work().worker.ready > generation; })) << step;

    queue.cancel(job);
    EXPECT_EQ(queue.wait(job).restarts, 1U);
    EXPECT_EQ(queue.status(copy), DRM_NPU_STATUS_OK);
    EXPECT_TRUE(holds(target.bytes(), 1));
  }
}

TEST_F(FaultyDevice, FailsAJobWithAWildCompletionAndIsBelievedInNothing) {
  const uint64_t job = start_endless_job();
  std::memset(&next_completion(), 0xff, sizeof(npu_completion));
  advance(1);
  interrupt();

  const drm_npu_result result = queue.wait(job);
  EXPECT_EQ(result.status, DRM_NPU_STATUS_FAILED);
  EXPECT_GE(result.start_ns, result.submit_ns);
  EXPECT_LE(result.compute_ns + result.transfer_ns, result.end_ns - result.submit_ns);
  EXPECT_EQ(queue.message(job), std::string(NPU_MESSAGE_SIZE - 1, '?'));
}

TEST_F(FaultyDevice, GetsBackTheProgramSlotThatItOverwrote) {
  const std::string image = "the driver never reads this";
  const auto loaded =
      call(client.fd(), DRM_IOCTL_NPU_PROGRAM_LOAD,
           drm_npu_program_load{address_of(image.data()), image.size(), 0, queue.id});
  queue.wait(loaded.sequence);
  const std::string verdict = queue.message(loaded.sequence);

  std::memset(shared.work().programs, 0xff, sizeof(npu_program_slot));
  inject("reset");
  Job use_program;
  use_program.fields.program = loaded.program;
  EXPECT_EQ(queue.message(queue.submit(use_program)), verdict);
}

template <class Fields>
void scribble(Fields& fields, std::mt19937& random) {
  for (uint32_t& word : std::span(reinterpret_cast<uint32_t*>(&fields), sizeof fields / 4)) {
    word = random() % 4 == 0 ? random() : random() % 12;
  }
}

TEST_F(FaultyDevice, LeavesNoJobUnendedWhateverItWrites) {
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    inject("reset");
    const Client victim;
    const std::array queues{victim.create_queue(), victim.create_queue(), victim.create_queue()};
    for (const Queue& each : queues) each.submit_all(std::vector(8, Job::nop(20'000)));

    scribble(shared.work().worker, random);
    scribble(shared.work().identity, random);
    for (npu_ring& each : std::span(shared.work().rings, 5)) {
      scribble(each.completions, random);
      for (__le32* field : {&each.activity, &each.writing, &each.completed}) {
        scribble(*field, random);
      }
    }
    interrupt();
    for (const Queue& each : queues) {
      for (int job = 1; job <= 8; ++job) EXPECT_LE(each.status(job), DRM_NPU_STATUS_RESET);
    }
  }
}

}  // namespace
}  // namespace npu::test
