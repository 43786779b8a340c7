// SPDX-License-Identifier: MIT
// Clients that race, die or run out of memory harm neither each other nor the kernel.
#include <sys/fsuid.h>

#include <atomic>
#include <thread>

#include "tests/kernel/ioctl/fixture.h"

namespace npu::test {
namespace {

// Repeats an action on another thread for as long as it lives.
std::jthread repeat(std::function<void()> action) {
  return std::jthread([action = std::move(action)](const std::stop_token& stop) {
    while (!stop.stop_requested()) action();
  });
}

using Isolation = IoctlTest;

TEST_F(Isolation, AnotherClientsIdsMeanNothing) {
  const Buffer secret = client.filled_buffer(1);
  const uint32_t syncobj = client.create_syncobj(DRM_SYNCOBJ_CREATE_SIGNALED);
  const uint64_t job = queue.submit(Job::endless());

  const Client stranger;
  const int fd = stranger.fd();
  EXPECT_EQ(ioctl_error(fd, DRM_IOCTL_NPU_CANCEL, drm_npu_cancel{queue.id, 0, job}), ENOENT);
  EXPECT_EQ(ioctl_error(fd, DRM_IOCTL_NPU_WAIT, drm_npu_wait{queue.id, 0, job}), ENOENT);
  EXPECT_EQ(ioctl_error(fd, DRM_IOCTL_NPU_QUEUE_DESTROY, drm_npu_queue_destroy{queue.id}), ENOENT);
  const Queue own = stranger.create_queue();
  EXPECT_EQ(own.submit_error(Job::nop().using_range(secret.read())), ENOENT);
  EXPECT_EQ(own.submit_error(Job::nop().signalling(syncobj)), ENOENT);
  EXPECT_TRUE(queue.stays_pending(job));
}

// The DRM core lets a file that was opened with CAP_SYS_ADMIN give buffers global names.
TEST_F(Isolation, AnUnprivilegedClientCannotUseGlobalNames) {
  const Buffer secret = client.create_buffer();
  const uint32_t name = call(client.fd(), DRM_IOCTL_GEM_FLINK, drm_gem_flink{secret.handle}).name;
  const auto unprivileged_error = [](unsigned long request, const auto& argument) {
    Child user([&] {
      // Of root's rights, this keeps only those to files.
      if (seteuid(1) != 0) fail_errno("cannot change the user");
      setfsuid(0);
      return ioctl_error(Client().fd(), request, argument);
    });
    return user.wait();
  };
  EXPECT_EQ(unprivileged_error(DRM_IOCTL_GEM_OPEN, drm_gem_open{name}), EACCES);
  EXPECT_EQ(unprivileged_error(DRM_IOCTL_GEM_FLINK, drm_gem_flink{}), EACCES);
}

TEST_F(Isolation, EqualDeviceAddressesOfTwoClientsAreDifferentMemory) {
  constexpr uint64_t kSize = 1 << 20;
  struct Twin {
    explicit Twin(uint32_t seed) : source(client.filled_buffer(seed, kSize)) {}
    Client client;
    Queue queue = client.create_queue();
    Buffer source;
    Buffer target = client.create_buffer(kSize);
  };
  const Twin twins[] = {Twin(0), Twin(1)};
  for (const Twin& twin : twins) {
    twin.queue.submit_all(std::vector(4, Job::copy(twin.source.read(), twin.target.write())));
  }
  for (uint32_t seed = 0; seed < 2; ++seed) {
    EXPECT_EQ(twins[seed].queue.status(4), DRM_NPU_STATUS_OK);
    EXPECT_TRUE(holds(twins[seed].target.bytes(), seed));
  }
}

TEST_F(Isolation, AnUnprivilegedClientAtItsLimitsStallsNobody) {
  const Client hog;
  Child flood([&] {
    drop_privileges();
    for (uint32_t i = 0; i < limits.queues; ++i) {
      hog.create_queue().submit_all(std::vector(4, Job::endless()));
    }
    return 0;
  });
  ASSERT_EQ(flood.wait(), 0);
  EXPECT_TRUE(client.works());
  EXPECT_EQ(client.create_queue(DRM_NPU_PRIORITY_LOW).run(Job::nop()), DRM_NPU_STATUS_OK);
  EXPECT_EQ(hog.usage().busy_ns, 0U) << "a job of the flood had to end first";
}

TEST_F(Isolation, AKilledClientLeavesNothingAndItsWaitersFinish) {
  const Buffer buffer = client.create_buffer();
  const UniqueFd shared = client.export_buffer(buffer);
  const Gate gate;
  const Mapping submitted(kPage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
  Child victim([&] {
    const Client own;
    const Job writer = Job::endless().using_range(own.import_buffer(shared.get()).write());
    own.create_queue().submit_all({writer, writer, Job(writer).after_file(gate.sync_file())});
    fill(submitted.bytes(), 1);
    return pause();
  });
  ASSERT_TRUE(eventually([&] { return holds(submitted.bytes(), 1); }));
  const uint64_t waiter = queue.submit(Job::nop().using_range(buffer.read()));
  ASSERT_TRUE(queue.stays_pending(waiter));

  victim.kill();
  EXPECT_EQ(queue.status(waiter), DRM_NPU_STATUS_OK);
  queue.destroy();
  EXPECT_FALSE(read_text(debugfs_path("state")).contains("ring "));
}

using Races = IoctlTest;

TEST_F(Races, ARangeThatChangesDuringSubmitIsUsedAsItWasChecked) {
  const Buffer source = client.filled_buffer(2);
  const Buffer target = client.create_buffer();
  const Buffer neighbour = client.filled_buffer(3);
  Job job = Job::copy(source.read(), target.write());
  const std::vector<drm_npu_job> described{job.describe()};
  const drm_npu_submit submit{queue.id, 0, array_of(described)};
  const std::atomic_ref<__u64> offset(job.ranges[1].offset);
  const std::jthread rewriter = repeat([&] { offset = offset ^ kPage; });

  int accepted = 0;
  int refused = 0;
  for (const int64_t end = patient_deadline(); (accepted < 20 || refused < 20) && now_ns() < end;) {
    const int result = error(DRM_IOCTL_NPU_SUBMIT, submit);
    if (result == 0) {
      ASSERT_EQ(queue.status(++accepted), DRM_NPU_STATUS_OK);
    } else {
      ASSERT_EQ(result, EINVAL);
      ++refused;
    }
  }
  EXPECT_GE(std::min(accepted, refused), 20);
  EXPECT_TRUE(holds(neighbour.bytes(), 3));
}

TEST_F(Races, AQueueIsDestroyedWhileItsJobsStart) {
  const uint32_t done = client.create_syncobj();
  for (int round = 0; round < 30; ++round) {
    const Queue doomed = client.create_queue();
    doomed.submit_all({Job::nop(), Job::nop(100), Job::nop().signalling(done)});
    usleep(round * 30);
    doomed.destroy();
    const int status = fence_status(client.export_sync_file(done).get());
    ASSERT_TRUE(status == 1 || status == -ECANCELED) << status;
  }
}

TEST_F(Races, AQueueIsDestroyedUnderSubmittersAndWaiters) {
  std::atomic<uint32_t> current = queue.id;
  std::atomic<int> unexpected = 0;
  std::atomic<int> finished = 0;
  {
    const auto use = [&] {
      const drm_npu_job job = Job::nop(200).describe();
      drm_npu_submit submit{current, 0, {address_of(&job), 1, sizeof job}};
      int result = drmIoctl(client.fd(), DRM_IOCTL_NPU_SUBMIT, &submit) == 0 ? 0 : errno;
      if (result == 0) {
        result = error(DRM_IOCTL_NPU_WAIT,
                       drm_npu_wait{submit.queue, 0, submit.sequence, patient_deadline()});
      }
      if (result == 0) ++finished;
      if (result != 0 && result != ENOENT) unexpected = result;
    };
    const std::jthread users[] = {repeat(use), repeat(use)};
    for (int round = 0; round < 15; ++round) {
      const int before = finished;
      ASSERT_TRUE(eventually([&] { return finished > before; }));
      Queue{client.fd(), current.exchange(client.create_queue().id)}.destroy();
    }
  }
  EXPECT_EQ(unexpected, 0);
}

TEST_F(Races, TheLastPutOfABufferMeetsTheCloseOfItsFile) {
  for (int round = 0; round < 30; ++round) {
    Client owner;
    Buffer buffer = owner.create_buffer(4 * kPage);
    UniqueFd shared = owner.export_buffer(buffer);
    const Buffer imported = client.import_buffer(shared.get());
    owner.create_queue().submit(Job::nop(50).using_range(buffer.write()));
    queue.submit(Job::nop().using_range(imported.read()));
    buffer.mapping = {};
    const std::jthread closer([&] {
      client.close_buffer(imported.handle);
      shared = {};
    });
    owner.close();
  }
  EXPECT_EQ(queue.status(30), DRM_NPU_STATUS_OK);
  EXPECT_EQ(client.usage().buffer_bytes, 0U);
}

TEST_F(Races, TwoClientsLockSharedBuffersInOppositeOrders) {
  const Client other;
  const Queue opposite = other.create_queue();
  Job forwards = Job::nop();
  Job backwards = Job::nop();
  for (int i = 0; i < 8; ++i) {
    const Buffer buffer = client.create_buffer();
    forwards.using_range(buffer.write());
    backwards.ranges.insert(backwards.ranges.begin(),
                            other.import_buffer(client.export_buffer(buffer).get()).write());
  }
  constexpr int kJobs = 60;
  std::jthread rival([&] {
    for (int i = 0; i < kJobs; ++i) EXPECT_EQ(opposite.submit_error(backwards), 0);
  });
  for (int i = 0; i < kJobs; ++i) EXPECT_EQ(queue.submit_error(forwards), 0);
  rival.join();
  EXPECT_EQ(queue.status(kJobs), DRM_NPU_STATUS_OK);
  EXPECT_EQ(opposite.status(kJobs), DRM_NPU_STATUS_OK);
}

}  // namespace
}  // namespace npu::test
