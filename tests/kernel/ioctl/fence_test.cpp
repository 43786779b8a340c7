// SPDX-License-Identifier: MIT
// What jobs wait for and signal: syncobjs, timelines, sync_files and the fences of shared buffers.
#include <linux/dma-buf.h>
#include <sys/eventfd.h>

#include "tests/kernel/ioctl/fixture.h"

namespace npu::test {
namespace {

constexpr uint64_t kHighPoint = (uint64_t{1} << 40) + 1;

class Fences : public IoctlTest {
 protected:
  Job gated() const { return Job::nop().after_file(gate.sync_file()); }

  void expect_held_until_the_gate_opens(const Queue& held, uint64_t job) const {
    EXPECT_TRUE(held.stays_pending(job));
    gate.open();
    EXPECT_EQ(held.status(job), DRM_NPU_STATUS_OK);
  }

  uint64_t reached_point() const {
    uint32_t handle = syncobj;
    uint64_t point = 0;
    EXPECT_EQ(drmSyncobjQuery(client.fd(), &handle, &point, 1), 0);
    return point;
  }

  // Leaves a failed fence in the syncobj.
  void signal_failure(uint64_t point = 0) const {
    const uint64_t job = queue.submit(Job::endless().signalling(syncobj, point));
    queue.cancel(job);
    queue.wait(job);
  }

  const Queue second = client.create_queue();
  const uint32_t syncobj = client.create_syncobj();
  const Buffer buffer = client.create_buffer();
  const Gate gate;
};

TEST_F(Fences, AJobWaitsForASyncFile) {
  expect_held_until_the_gate_opens(queue, queue.submit(gated()));
}

TEST_F(Fences, AJobWaitsForABinarySyncobj) {
  client.import_sync_file(syncobj, gate.sync_file());
  expect_held_until_the_gate_opens(queue, queue.submit(Job::nop().after(syncobj)));
}

TEST_F(Fences, AJobWaitsForAllOfItsFences) {
  const Gate other;
  const uint64_t job =
      queue.submit(Job::nop().after_file(other.sync_file()).after_file(gate.sync_file()));
  other.open();
  expect_held_until_the_gate_opens(queue, job);
}

TEST_F(Fences, ABlockedJobHoldsItsOwnQueueOnly) {
  queue.submit_all({gated(), Job::nop()});
  EXPECT_EQ(second.run(Job::nop()), DRM_NPU_STATUS_OK);
  expect_held_until_the_gate_opens(queue, 2);
}

TEST_F(Fences, ASignalledSyncobjExportsAsASyncFile) {
  queue.submit(gated().signalling(syncobj));
  const UniqueFd done = client.export_sync_file(syncobj);
  EXPECT_EQ(fence_status(done.get()), 0);
  gate.open();
  EXPECT_EQ(final_fence_status(done.get()), 1);
  EXPECT_EQ(queue.state().completed, 1U);
}

TEST_F(Fences, ASyncobjWakesAnEventfd) {
  // Debian 12's libdrm predates this ioctl.
  struct SyncobjEventfd {
    uint32_t handle, flags;
    uint64_t point;
    int32_t fd, pad;
  };
  const UniqueFd event(eventfd(0, EFD_NONBLOCK));
  queue.submit(gated().signalling(syncobj));
  call(client.fd(), DRM_IOWR(0xcf, SyncobjEventfd), SyncobjEventfd{syncobj, 0, 0, event.get()});
  eventfd_t count = 0;
  EXPECT_EQ(eventfd_read(event.get(), &count), -1);
  gate.open();
  EXPECT_TRUE(eventually([&] { return eventfd_read(event.get(), &count) == 0; }));
}

TEST_F(Fences, AJobMayWaitForAndSignalOneSyncobj) {
  second.submit(gated().signalling(syncobj));
  expect_held_until_the_gate_opens(queue,
                                   queue.submit(Job::nop().signalling(syncobj).after(syncobj)));
}

TEST_F(Fences, AJobMayWaitForAnEarlierJobOfItsSubmit) {
  const uint32_t timeline = client.create_syncobj();
  queue.submit_all({gated().signalling(syncobj).signalling(timeline, 3), Job::nop().after(syncobj),
                    Job::nop().after(timeline, 2)});
  expect_held_until_the_gate_opens(queue, 3);
}

TEST_F(Fences, TimelinePointsHave64Bits) {
  queue.run(Job::nop().signalling(syncobj, 1));
  queue.submit(gated().signalling(syncobj, kHighPoint));
  EXPECT_EQ(second.run(Job::nop().after(syncobj, 1)), DRM_NPU_STATUS_OK);
  EXPECT_EQ(reached_point(), 1U);
  expect_held_until_the_gate_opens(second, second.submit(Job::nop().after(syncobj, kHighPoint)));
  EXPECT_EQ(reached_point(), kHighPoint);
}

TEST_F(Fences, APointIsReachedOnlyAfterEarlierPoints) {
  queue.submit(gated().signalling(syncobj, 1));
  second.run(Job::nop().signalling(syncobj, 2));
  expect_held_until_the_gate_opens(second, second.submit(Job::nop().after(syncobj, 2)));
}

TEST_F(Fences, AFailedJobsFenceCarriesItsError) {
  signal_failure();
  EXPECT_EQ(fence_status(client.export_sync_file(syncobj).get()), -ECANCELED);
}

TEST_F(Fences, AJobWhoseFenceHasFailedDoesNotRun) {
  signal_failure();
  const Buffer source = client.filled_buffer(1);
  EXPECT_EQ(second.run(Job::copy(source.read(), buffer.write()).after(syncobj)),
            DRM_NPU_STATUS_DEPENDENCY_FAILED);
  EXPECT_TRUE(is_zero(buffer.bytes()));
  EXPECT_EQ(second.run(Job::nop()), DRM_NPU_STATUS_OK);
}

TEST_F(Fences, AFailedPointFailsItsWaiters) {
  signal_failure(1);
  EXPECT_EQ(second.run(Job::nop().after(syncobj, 1)), DRM_NPU_STATUS_DEPENDENCY_FAILED);
}

TEST_F(Fences, ALaterPointDoesNotInheritAFailure) {
  signal_failure(1);
  queue.submit(Job::nop().signalling(syncobj, 2));
  EXPECT_EQ(second.run(Job::nop().after(syncobj, 2)), DRM_NPU_STATUS_OK);
}

TEST_F(Fences, AFailureTravelsDownAChainOfQueues) {
  const uint32_t next = client.create_syncobj();
  queue.submit_all(
      {Job::endless().signalling(syncobj), Job::nop().after(syncobj).signalling(next)});
  second.submit(Job::nop().after(next));
  queue.cancel(1);
  EXPECT_EQ(queue.status(2), DRM_NPU_STATUS_DEPENDENCY_FAILED);
  EXPECT_EQ(second.status(1), DRM_NPU_STATUS_DEPENDENCY_FAILED);
}

TEST_F(Fences, AfterPreviousTiesAJobToItsPredecessor) {
  const Job tied = Job::nop().with_flags(DRM_NPU_JOB_AFTER_PREVIOUS);
  queue.submit_all({tied, Job::endless(), tied, tied});
  queue.cancel(2);
  EXPECT_EQ(queue.status(1), DRM_NPU_STATUS_OK);
  EXPECT_EQ(queue.status(3), DRM_NPU_STATUS_DEPENDENCY_FAILED);
  EXPECT_EQ(queue.status(4), DRM_NPU_STATUS_DEPENDENCY_FAILED);
  EXPECT_EQ(queue.run(tied), DRM_NPU_STATUS_DEPENDENCY_FAILED);
  EXPECT_EQ(queue.run(Job::nop()), DRM_NPU_STATUS_OK);
  EXPECT_EQ(queue.run(tied), DRM_NPU_STATUS_OK);
}

TEST_F(Fences, AFenceOutlivesItsClient) {
  Client other;
  const uint32_t signal = other.create_syncobj();
  other.create_queue().submit(Job::endless().signalling(signal));
  const UniqueFd orphan = other.export_sync_file(signal);
  other.close();
  EXPECT_EQ(fence_status(orphan.get()), -ECANCELED);
  EXPECT_EQ(queue.run(Job::nop().after_file(orphan.get())), DRM_NPU_STATUS_DEPENDENCY_FAILED);
}

class ImplicitFences : public Fences {
 protected:
  const UniqueFd shared = client.export_buffer(buffer);
};

TEST_F(ImplicitFences, AReaderWaitsForAnotherDriversWriter) {
  add_implicit_fence(shared.get(), DMA_BUF_SYNC_WRITE, gate.sync_file());
  expect_held_until_the_gate_opens(queue, queue.submit(Job::nop().using_range(buffer.read())));
}

TEST_F(ImplicitFences, OnlyAWriterWaitsForAnotherDriversReader) {
  add_implicit_fence(shared.get(), DMA_BUF_SYNC_READ, gate.sync_file());
  EXPECT_EQ(queue.run(Job::nop().using_range(buffer.read())), DRM_NPU_STATUS_OK);
  expect_held_until_the_gate_opens(queue, queue.submit(Job::nop().using_range(buffer.write())));
}

TEST_F(ImplicitFences, MayBeSkipped) {
  add_implicit_fence(shared.get(), DMA_BUF_SYNC_WRITE, gate.sync_file());
  const Job job = Job::nop().using_range(buffer.write()).with_flags(DRM_NPU_JOB_NO_IMPLICIT_WAIT);
  EXPECT_EQ(queue.run(job), DRM_NPU_STATUS_OK);
  EXPECT_EQ(fence_status(gate.sync_file()), 0);
}

TEST_F(ImplicitFences, OthersSeeAWritingJob) {
  queue.submit(gated().using_range(buffer.write()));
  const UniqueFd readable = fences_before(shared.get(), DMA_BUF_SYNC_READ);
  EXPECT_EQ(fence_status(readable.get()), 0);
  gate.open();
  EXPECT_EQ(final_fence_status(readable.get()), 1);
}

TEST_F(ImplicitFences, AReadingJobHoldsUpWritersOnly) {
  queue.submit(gated().using_range(buffer.read()));
  EXPECT_EQ(fence_status(fences_before(shared.get(), DMA_BUF_SYNC_READ).get()), 1);
  EXPECT_EQ(fence_status(fences_before(shared.get(), DMA_BUF_SYNC_WRITE).get()), 0);
}

TEST_F(ImplicitFences, OrderTheJobsOfTwoClients) {
  const Client consumer;
  const Queue consuming = consumer.create_queue();
  const Buffer view = consumer.import_buffer(shared.get());
  const Buffer result = consumer.create_buffer();
  const Buffer source = client.filled_buffer(2);
  queue.submit(Job::copy(source.read(), buffer.write()).after_file(gate.sync_file()));
  expect_held_until_the_gate_opens(consuming,
                                   consuming.submit(Job::copy(view.read(), result.write())));
  EXPECT_TRUE(holds(result.bytes(), 2));
}

TEST_F(ImplicitFences, CarryNoErrors) {
  queue.submit(Job::endless().using_range(buffer.write()));
  second.submit(Job::nop().using_range(buffer.read()));
  queue.cancel(1);
  EXPECT_EQ(second.status(1), DRM_NPU_STATUS_OK);
}

}  // namespace
}  // namespace npu::test
