// SPDX-License-Identifier: MIT
// Queues: their life, waiting for and cancelling their jobs, and how they share the device.
#include <thread>

#include "tests/kernel/ioctl/fixture.h"

namespace npu::test {
namespace {

class Queues : public IoctlTest {
 protected:
  int create_error(drm_npu_queue_create request) const {
    return error(DRM_IOCTL_NPU_QUEUE_CREATE, request);
  }
};

TEST_F(Queues, RunJobsAtEachPriority) {
  for (const uint32_t priority :
       {DRM_NPU_PRIORITY_LOW, DRM_NPU_PRIORITY_NORMAL, DRM_NPU_PRIORITY_HIGH}) {
    EXPECT_EQ(client.create_queue(priority).run(Job::nop()), DRM_NPU_STATUS_OK);
  }
}

TEST_F(Queues, RefuseAnUnknownPriority) {
  EXPECT_EQ(create_error({DRM_NPU_PRIORITY_HIGH + 1}), EINVAL);
  EXPECT_EQ(create_error({UINT32_MAX}), EINVAL);
}

TEST_F(Queues, RefuseFlags) {
  EXPECT_EQ(create_error({.flags = 1}), EINVAL);
}

TEST_F(Queues, RefusePadding) {
  EXPECT_EQ(create_error({.pad = 1}), EINVAL);
}

TEST_F(Queues, OnlyHighPriorityNeedsPrivilege) {
  const auto unprivileged_error = [&](uint32_t priority) {
    return Child([&] {
             drop_privileges();
             return create_error({priority});
           })
        .wait();
  };
  EXPECT_EQ(unprivileged_error(DRM_NPU_PRIORITY_HIGH), EACCES);
  EXPECT_EQ(unprivileged_error(DRM_NPU_PRIORITY_NORMAL), 0);
  EXPECT_EQ(unprivileged_error(DRM_NPU_PRIORITY_LOW), 0);
}

TEST_F(Queues, AreLimitedForEachClient) {
  for (uint32_t i = 1; i < limits.queues; ++i) ASSERT_EQ(create_error({}), 0) << i;
  EXPECT_EQ(create_error({}), ENOSPC);
  EXPECT_TRUE(Client().works());
  queue.destroy();
  EXPECT_EQ(create_error({}), 0);
}

TEST_F(Queues, EveryIoctlRefusesAnIdThatNamesNoQueue) {
  queue.run(Job::nop());
  queue.destroy();
  client.create_queue().run(Job::nop());
  for (const uint32_t id : {0U, queue.id, kUnknownId, UINT32_MAX}) {
    EXPECT_EQ(error(DRM_IOCTL_NPU_QUEUE_DESTROY, drm_npu_queue_destroy{id}), ENOENT);
    EXPECT_EQ(error(DRM_IOCTL_NPU_QUEUE_STATE, drm_npu_queue_state{id}), ENOENT);
    EXPECT_EQ(error(DRM_IOCTL_NPU_WAIT, drm_npu_wait{id, 0, 1}), ENOENT);
    EXPECT_EQ(error(DRM_IOCTL_NPU_CANCEL, drm_npu_cancel{id, 0, 1}), ENOENT);
    EXPECT_EQ((Queue{client.fd(), id}.submit_error(Job::nop())), ENOENT);
  }
}

TEST_F(Queues, DestroyRefusesPadding) {
  EXPECT_EQ(error(DRM_IOCTL_NPU_QUEUE_DESTROY, drm_npu_queue_destroy{queue.id, 1}), EINVAL);
  EXPECT_EQ(queue.run(Job::nop()), DRM_NPU_STATUS_OK);
}

TEST_F(Queues, StateCountsSubmittedAndCompletedJobs) {
  const Gate gate;
  queue.run(Job::nop());
  queue.submit_all({Job::nop().after_file(gate.sync_file()), Job::nop()});
  EXPECT_EQ(queue.state().submitted, 3U);
  EXPECT_EQ(queue.state().completed, 1U);
  gate.open();
  queue.wait(3);
  EXPECT_EQ(queue.state().completed, 3U);
  EXPECT_EQ(queue.state().failure, 0U);
}

TEST_F(Queues, DestroyCancelsRunningQueuedAndBlockedJobs) {
  const Gate gate;
  std::vector<UniqueFd> fences;
  for (Job job : {Job::endless(), Job::nop(), Job::nop().after_file(gate.sync_file())}) {
    const uint32_t done = client.create_syncobj();
    queue.submit(job.signalling(done));
    fences.push_back(client.export_sync_file(done));
  }
  queue.destroy();
  for (const UniqueFd& fence : fences) EXPECT_EQ(fence_status(fence.get()), -ECANCELED);
}

TEST_F(Queues, AFullQueueIsBusyUntilAJobEnds) {
  const uint64_t first = queue.submit(Job::endless());
  queue.submit(Job::endless());
  for (uint32_t i = 3; i < limits.queued_jobs; ++i) queue.submit(Job::nop());
  EXPECT_EQ(queue.submit_all_error({Job::nop(), Job::nop()}), EBUSY);
  EXPECT_EQ(queue.submit_error(Job::nop()), 0);
  EXPECT_EQ(queue.submit_error(Job::nop()), EBUSY);
  queue.cancel(first);
  queue.wait(first);
  const uint64_t last = queue.submit(Job::nop());
  queue.cancel(first + 1);
  EXPECT_EQ(queue.status(last), DRM_NPU_STATUS_OK);
}

class Waiting : public IoctlTest {
 protected:
  int wait_error(uint64_t sequence, int64_t deadline) const {
    return error(DRM_IOCTL_NPU_WAIT, drm_npu_wait{queue.id, 0, sequence, deadline});
  }
  uint64_t time_out() const { return queue.submit(Job::endless().with_timeout(1000)); }
};

TEST_F(Waiting, GivesTimesInOrder) {
  const uint64_t before = now_ns();
  const drm_npu_result result = queue.wait(queue.submit(Job::nop(5000)));
  EXPECT_LE(before, result.submit_ns);
  EXPECT_LE(result.submit_ns, result.start_ns);
  EXPECT_LT(result.start_ns, result.end_ns);
  EXPECT_LE(result.end_ns, static_cast<uint64_t>(now_ns()));
  EXPECT_GE(result.compute_ns + result.transfer_ns, 5'000'000U);
  EXPECT_EQ(result.restarts, 0U);
}

TEST_F(Waiting, ADeadlineInThePastPolls) {
  const uint64_t done = queue.submit(Job::nop());
  const uint64_t running = queue.submit(Job::endless());
  queue.wait(done);
  for (const int64_t deadline : {int64_t{0}, int64_t{1}, int64_t{-1}, INT64_MIN}) {
    EXPECT_EQ(wait_error(done, deadline), 0);
    EXPECT_EQ(wait_error(running, deadline), ETIME);
  }
}

TEST_F(Waiting, LastsUntilItsAbsoluteDeadline) {
  const uint64_t job = queue.submit(Job::endless());
  const int64_t deadline = now_ns() + 30'000'000;
  EXPECT_EQ(wait_error(job, deadline), ETIME);
  EXPECT_GE(now_ns(), deadline);
}

TEST_F(Waiting, TheLargestDeadlinesDoNotWrap) {
  for (const int64_t deadline : {INT64_MAX, INT64_MAX - 1}) {
    EXPECT_EQ(wait_error(queue.submit(Job::nop(20'000)), deadline), 0);
  }
}

TEST_F(Waiting, RefusesAJobThatWasNotSubmitted) {
  queue.run(Job::nop());
  for (const uint64_t sequence : {uint64_t{0}, uint64_t{2}, (uint64_t{1} << 32) + 1, UINT64_MAX}) {
    EXPECT_EQ(wait_error(sequence, 0), EINVAL) << sequence;
  }
}

TEST_F(Waiting, KeepsTheStatedNumberOfResults) {
  const std::vector<Job> batch(limits.jobs_per_submit, Job::nop());
  uint64_t last = 0;
  while (last <= limits.kept_results) {
    last = queue.submit_all(batch) + batch.size() - 1;
    queue.wait(last);
  }
  EXPECT_EQ(wait_error(last - limits.kept_results + 1, 0), 0);
  EXPECT_EQ(wait_error(last - limits.kept_results, 0), ESTALE);
}

TEST_F(Waiting, CanBeKilled) {
  const uint64_t job = queue.submit(Job::endless());
  Child waiter([&] { return wait_error(job, INT64_MAX); });
  ASSERT_TRUE(queue.stays_pending(job));
  waiter.kill();
  EXPECT_TRUE(queue.stays_pending(job));
}

TEST_F(Waiting, CutsTheMessageToFit) {
  const uint64_t job = time_out();
  const std::string whole = queue.message(job);
  ASSERT_GT(whole.size(), 4U);
  std::string text(8, '#');
  call(client.fd(), DRM_IOCTL_NPU_WAIT, drm_npu_wait{queue.id, 4, job, 0, address_of(text.data())});
  EXPECT_EQ(text, whole.substr(0, 3) + '\0' + "####");
}

TEST_F(Waiting, WritesAMessageOnlyForAFailure) {
  const auto wait_with_bad_message = [&](uint64_t job) {
    return error(DRM_IOCTL_NPU_WAIT,
                 drm_npu_wait{queue.id, 16, job, patient_deadline(), kBadPointer});
  };
  EXPECT_EQ(wait_with_bad_message(queue.submit(Job::nop())), 0);
  EXPECT_EQ(wait_with_bad_message(time_out()), EFAULT);
}

using Cancelling = IoctlTest;

TEST_F(Cancelling, StopsARunningJobAndLeavesTheQueueUsable) {
  const uint64_t job = queue.submit(Job::endless());
  ASSERT_TRUE(queue.stays_pending(job));
  queue.cancel(job);
  EXPECT_EQ(queue.status(job), DRM_NPU_STATUS_CANCELLED);
  EXPECT_EQ(queue.run(Job::nop()), DRM_NPU_STATUS_OK);
}

TEST_F(Cancelling, AQueuedJobEndsInItsTurnWithoutRunning) {
  const Buffer source = client.filled_buffer(1);
  const Buffer target = client.create_buffer();
  queue.submit_all({Job::endless(), Job::copy(source.read(), target.write()), Job::nop()});
  queue.cancel(2);
  EXPECT_TRUE(queue.stays_pending(2));
  queue.cancel(1);
  EXPECT_EQ(queue.status(2), DRM_NPU_STATUS_CANCELLED);
  EXPECT_EQ(queue.status(3), DRM_NPU_STATUS_OK);
  EXPECT_TRUE(is_zero(target.bytes()));
}

TEST_F(Cancelling, ABlockedJobStopsWaitingForItsFence) {
  const Gate gate;
  const uint64_t job = queue.submit(Job::nop().after_file(gate.sync_file()));
  queue.cancel(job);
  EXPECT_EQ(queue.status(job), DRM_NPU_STATUS_CANCELLED);
  EXPECT_EQ(fence_status(gate.sync_file()), 0);
}

TEST_F(Cancelling, AFinishedJobKeepsItsResult) {
  queue.run(Job::nop());
  queue.cancel(1);
  EXPECT_EQ(queue.status(1), DRM_NPU_STATUS_OK);
}

TEST_F(Cancelling, RefusesAJobThatWasNotSubmitted) {
  queue.run(Job::nop());
  for (const uint64_t sequence : {uint64_t{0}, uint64_t{2}, UINT64_MAX}) {
    EXPECT_EQ(error(DRM_IOCTL_NPU_CANCEL, drm_npu_cancel{queue.id, 0, sequence}), EINVAL);
  }
}

TEST_F(Cancelling, RefusesPadding) {
  queue.run(Job::nop());
  EXPECT_EQ(error(DRM_IOCTL_NPU_CANCEL, drm_npu_cancel{queue.id, 1, 1}), EINVAL);
}

// These compare the order of events, so a slow machine cannot fail them.
using Scheduling = IoctlTest;

TEST_F(Scheduling, NoPriorityStarvesAnother) {
  for (uint32_t hog = DRM_NPU_PRIORITY_LOW; hog <= DRM_NPU_PRIORITY_HIGH; ++hog) {
    const Client other;
    const Queue busy = other.create_queue(hog);
    ASSERT_TRUE(busy.stays_pending(busy.submit(Job::endless())));
    for (uint32_t own = DRM_NPU_PRIORITY_LOW; own <= DRM_NPU_PRIORITY_HIGH; ++own) {
      EXPECT_EQ(client.create_queue(own).run(Job::nop(200)), DRM_NPU_STATUS_OK);
    }
    EXPECT_EQ(busy.state().completed, 0U);
  }
}

TEST_F(Scheduling, ALongUrgentJobEndsBeforeAShortLowOne) {
  const Client other;
  const Queue high = client.create_queue(DRM_NPU_PRIORITY_HIGH);
  const Queue low = other.create_queue(DRM_NPU_PRIORITY_LOW);
  high.submit(Job::nop(400'000));
  low.submit(Job::nop(200'000));
  EXPECT_LE(high.wait(1).end_ns, low.wait(1).end_ns);
}

TEST_F(Scheduling, MoreQueuesGiveAClientNoLargerShare) {
  const Client greedy;
  std::vector<Queue> many(6);
  for (Queue& one : many) one = greedy.create_queue();
  // With a share for each queue, the short jobs would end first.
  queue.submit(Job::nop(300'000));
  for (const Queue& one : many) one.submit(Job::nop(150'000));
  EXPECT_LE(queue.wait(1).end_ns, many.back().wait(1).end_ns);
}

TEST_F(Scheduling, ATimeoutDoesNotCountTimeSpentWaiting) {
  const Gate gate;
  const uint64_t job =
      queue.submit(Job::nop().after_file(gate.sync_file()).with_timeout(1'000'000));
  std::this_thread::sleep_for(std::chrono::milliseconds(1200));
  gate.open();
  EXPECT_EQ(queue.status(job), DRM_NPU_STATUS_OK);
}

}  // namespace
}  // namespace npu::test
