// SPDX-License-Identifier: MIT
// Timeouts, faults, hangs and resets: the guilty job fails, and the others do not notice.
#include "tests/kernel/ioctl/fixture.h"

namespace npu::test {
namespace {

constexpr uint32_t kShortTimeout = 100'000;

class Recovery : public IoctlTest {
 protected:
  // Runs a job that is meant to end with `status` and `fence_error`, and to fail its queue.
  void expect_guilty(Job job, uint32_t status, int fence_error) const {
    const uint32_t done = client.create_syncobj();
    EXPECT_EQ(queue.run(job.signalling(done)), status);
    EXPECT_EQ(final_fence_status(client.export_sync_file(done).get()), -fence_error);
    EXPECT_EQ(queue.state().failure, status);
    EXPECT_EQ(queue.submit_error(Job::nop()), ECANCELED);
    EXPECT_TRUE(client.works());
  }

  static uint32_t hang(const Queue& victim) {
    inject("hang");
    return victim.run(Job::nop().with_timeout(kShortTimeout));
  }

  uint32_t new_resets() const { return client.usage().device_resets - earlier_resets_; }

  const Client bystander;
  const Queue innocent = bystander.create_queue();

 private:
  const uint32_t earlier_resets_ = client.usage().device_resets;
};

TEST_F(Recovery, ATimeoutStopsTheJobWithoutAReset) {
  expect_guilty(Job::endless().with_timeout(2'000), DRM_NPU_STATUS_TIMEOUT, ETIMEDOUT);
  EXPECT_GE(queue.wait(1).compute_ns + queue.wait(1).transfer_ns, 2'000'000U);
  EXPECT_EQ(new_resets(), 0U);
}

TEST_F(Recovery, ADmaFaultStopsTheJobWithoutAReset) {
  inject("fault");
  expect_guilty(Job::nop(), DRM_NPU_STATUS_FAULT, EFAULT);
  EXPECT_EQ(new_resets(), 0U);
}

TEST_F(Recovery, AHangResetsTheDeviceAndIsChargedToItsClient) {
  inject("hang");
  expect_guilty(Job::nop().with_timeout(kShortTimeout), DRM_NPU_STATUS_HUNG, ETIMEDOUT);
  EXPECT_EQ(new_resets(), 1U);
  EXPECT_EQ(client.usage().resets_caused, 1U);
  EXPECT_EQ(bystander.usage().resets_caused, 0U);
}

TEST_F(Recovery, AFailedQueueStillRunsWhatItHadAccepted) {
  queue.submit_all({Job::endless().with_timeout(2'000),
                    Job::nop().with_flags(DRM_NPU_JOB_AFTER_PREVIOUS), Job::nop()});
  EXPECT_EQ(queue.status(2), DRM_NPU_STATUS_DEPENDENCY_FAILED);
  EXPECT_EQ(queue.status(3), DRM_NPU_STATUS_OK);
}

TEST_F(Recovery, InnocentJobsRunAgainUnderTheirOwnFences) {
  const Buffer source = bystander.filled_buffer(1);
  const Buffer target = bystander.create_buffer();
  const uint32_t done = bystander.create_syncobj();
  innocent.submit_all({Job::endless(), Job::copy(source.read(), target.write()).signalling(done)});
  const UniqueFd fence = bystander.export_sync_file(done);
  ASSERT_TRUE(eventually([] { return read_text(debugfs_path("state")).contains("published 2"); }));

  ASSERT_EQ(hang(queue), DRM_NPU_STATUS_HUNG);
  EXPECT_TRUE(innocent.stays_pending(1));
  innocent.cancel(1);
  EXPECT_EQ(final_fence_status(fence.get()), 1);
  EXPECT_EQ(innocent.wait(1).restarts, 1U);
  EXPECT_TRUE(holds(target.bytes(), 1));
  EXPECT_EQ(innocent.state().failure, 0U);
}

TEST_F(Recovery, AResetBlamesNobodyAndKeepsBlockedJobs) {
  const Gate gate;
  const uint64_t job = queue.submit(Job::nop().after_file(gate.sync_file()));
  inject("reset");
  EXPECT_EQ(new_resets(), 1U);
  gate.open();
  EXPECT_EQ(queue.status(job), DRM_NPU_STATUS_OK);
  EXPECT_EQ(client.usage().resets_caused, 0U);
}

TEST_F(Recovery, AJobThatHadWrittenIsNotRunAgain) {
  constexpr uint64_t kSize = 16 << 20;
  const Buffer source = client.filled_buffer(2, kSize);
  const Buffer target = client.create_buffer(kSize);
  // An urgent job leaves a low one a small share, so the copy is caught halfway.
  const Queue low = client.create_queue(DRM_NPU_PRIORITY_LOW);
  bystander.create_queue(DRM_NPU_PRIORITY_HIGH).submit(Job::endless());
  ASSERT_TRUE(eventually([&] {
    fill(target.bytes().first(kPage), 3);
    const uint64_t job = low.submit(Job::copy(source.read(), target.write()));
    eventually([&] { return !holds(target.bytes().first(kPage), 3); });
    inject("reset");
    const drm_npu_result result = low.wait(job);
    EXPECT_EQ(result.restarts, 0U);
    return result.status == DRM_NPU_STATUS_RESET;
  }));
  EXPECT_EQ(low.run(Job::nop()), DRM_NPU_STATUS_OK);
}

TEST_F(Recovery, ADevcoredumpSaysWhy) {
  const std::string pattern = "/sys/class/devcoredump/devcd*/data";
  // The kernel keeps only the first dump, and the last test's may still be on its way.
  std::string dump;
  EXPECT_TRUE(eventually([&] {
    for (const std::string& path : matching_paths(pattern)) write_text(path, "1");
    eventually([&] { return matching_paths(pattern).empty(); });
    const Client culprit;
    inject("hang");
    culprit.create_queue().run(Job::nop().with_timeout(kShortTimeout + 7));
    if (!eventually([&] { return !matching_paths(pattern).empty(); })) return false;
    dump = read_text(matching_paths(pattern)[0]);
    return dump.contains("timeout_us 100007");
  }));
  EXPECT_TRUE(dump.contains("reason: the worker hung")) << dump;
}

TEST_F(Recovery, AClientThatSubmitsNonstopSurvivesFaultsAndHangs) {
  const Buffer source = bystander.filled_buffer(4);
  const Buffer target = bystander.create_buffer();
  const Job copy = Job::copy(source.read(), target.write());
  // An injection strikes the next job, whoever submits it: so the failing jobs are queued first.
  const Gate gate;
  for (const char* failure : {"fault", "hang", "fault", "hang"}) {
    inject(failure);
    queue.submit(Job::nop().after_file(gate.sync_file()).with_timeout(kShortTimeout));
  }

  gate.open();
  while (queue.state().completed < 4) {
    fill(target.bytes(), 5);
    ASSERT_EQ(innocent.run(copy), DRM_NPU_STATUS_OK);
    ASSERT_TRUE(holds(target.bytes(), 4));
  }
  EXPECT_EQ(queue.status(3), DRM_NPU_STATUS_FAULT);
  EXPECT_EQ(queue.status(4), DRM_NPU_STATUS_HUNG);
}

TEST_F(Recovery, InjectionRefusesAnUnknownWord) {
  EXPECT_THROW(inject("melt"), Failure);
}

}  // namespace
}  // namespace npu::test
