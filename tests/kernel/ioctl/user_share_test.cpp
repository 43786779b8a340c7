// SPDX-License-Identifier: MIT
// One user cannot fill the device, however often they open it.
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <atomic>

#include "tests/kernel/ioctl/fixture.h"
#include "tests/kernel/support/device_control.h"

namespace npu::test {
namespace {

constexpr uid_t kUser = 1000;

Client open_as(uid_t user) {
  // Of root's rights, this thread keeps only those to files, and the way back.
  if (syscall(SYS_setresuid, user, user, 0) != 0) fail_errno("cannot change the user");
  setfsuid(0);
  Client client;
  syscall(SYS_setresuid, 0, 0, 0);
  return client;
}

int queue_error(const Client& client) {
  return ioctl_error(client.fd(), DRM_IOCTL_NPU_QUEUE_CREATE, drm_npu_queue_create{});
}

int load_error(const Queue& queue, uint64_t charge) {
  const char image = 0;
  return ioctl_error(queue.fd, DRM_IOCTL_NPU_PROGRAM_LOAD,
                     drm_npu_program_load{address_of(&image), 1, charge - 1, queue.id});
}

TEST(UserShare, IsThreeQuartersOfTheMemoryOverAllOpenFiles) {
  Client first = open_as(kUser);
  const Client second = open_as(kUser);
  const Queue queue = second.create_queue();
  const uint64_t memory = first.device().memory_size;
  ASSERT_EQ(load_error(first.create_queue(), memory / 2), 0);
  ASSERT_EQ(load_error(queue, memory / 4), 0);
  EXPECT_EQ(load_error(queue, 1), ENOMEM);

  const Client neighbour = open_as(kUser + 1);
  EXPECT_EQ(load_error(neighbour.create_queue(), memory / 4), 0);
  first.close();
  EXPECT_EQ(load_error(queue, 1), 0);
}

// A hundredth of the device is 5 rings and 10 program slots.
class SmallUserShare : public testing::Test {
 protected:
  SmallUserShare() {
    for (int count = 0; count < 4; ++count) first.create_queue();
  }

  const ModuleParameter share{"user_percent", 1};
  const Client first = open_as(kUser);
  const Client second = open_as(kUser);
  const Queue fifth = second.create_queue();
};

TEST_F(SmallUserShare, CoversRings) {
  EXPECT_EQ(queue_error(open_as(kUser)), ENOSPC);
  EXPECT_TRUE(open_as(kUser + 1).works());
  fifth.destroy();
  EXPECT_EQ(queue_error(first), 0);
}

TEST_F(SmallUserShare, CoversProgramSlots) {
  for (int count = 0; count < 10; ++count) ASSERT_EQ(load_error(fifth, 1), 0);
  EXPECT_EQ(load_error({first.fd(), 1}, 1), ENOSPC);
}

TEST_F(SmallUserShare, DoesNotBindRoot) {
  const Client root;
  for (int count = 0; count < 6; ++count) EXPECT_EQ(queue_error(root), 0);
}

TEST_F(SmallUserShare, CoversTheIdsOfTheUsersOwnNamespace) {
  const Mapping page(kPage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
  const std::atomic_ref child_id(*reinterpret_cast<pid_t*>(page.data()));
  ASSERT_EQ(chmod("/dev/accel/accel0", 0666), 0);
  Child child([&] {
    // The guest's command runs under chroot, where no namespace can be made.
    const UniqueFd mounts(open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC));
    if (setns(mounts.get(), CLONE_NEWNS) != 0 || setuid(kUser) != 0 ||
        unshare(CLONE_NEWUSER) != 0) {
      fail_errno("cannot make a user namespace");
    }
    child_id = getpid();
    require(eventually([] { return setuid(1) == 0; }), Code::Timeout, "no id was mapped");
    return queue_error(Client());
  });
  ASSERT_TRUE(eventually([&] { return child_id != 0; }));
  write_text(formatted("/proc/{}/uid_map", child_id.load()), "1 100000 1");
  EXPECT_EQ(child.wait(), ENOSPC);
  chmod("/dev/accel/accel0", 0600);
}

}  // namespace
}  // namespace npu::test
