// SPDX-License-Identifier: MIT
// A guest that restarts in the middle of a job. Each test loads the module itself, and runs again
// if there is a second boot, where it looks at the device before any driver has.
#include <gtest/gtest.h>
#include <sys/reboot.h>

#include <atomic>

#include "tests/kernel/life_cycle/shared_memory.h"
#include "tests/kernel/support/client.h"
#include "tests/kernel/support/device_control.h"
#include "tests/kernel/support/system.h"

namespace npu::test {
namespace {

SharedMemory map_unbound_device() {
  for (const std::string& device : matching_paths("/sys/bus/pci/devices/*")) {
    if (std::stoi(read_text(device + "/device"), nullptr, 16) == NPU_PCI_DEVICE) {
      return SharedMemory(open_file(device + "/resource2"));
    }
  }
  fail(Code::NotFound, "the guest has no ivshmem device");
}

void expect_that_no_job_goes_on(const SharedMemory& shared) {
  const npu_ring& ring = shared.work().rings[0];
  EXPECT_EQ(ring.submitted - ring.completed, 2U) << "the reboot was not in the middle of a job";
  EXPECT_EQ(shared.control().acknowledged & NPU_GENERATION_RUN, 0U);
  const std::atomic_ref heartbeat(shared.work().worker.heartbeat);
  const uint32_t before = heartbeat;
  usleep(200'000);
  EXPECT_EQ(heartbeat.load(), before);
}

void restart_mid_job(const std::function<void()>& restart) {
  if (const SharedMemory shared = map_unbound_device(); shared.control().request != 0) {
    expect_that_no_job_goes_on(shared);
    return;
  }
  ASSERT_EQ(Child(std::vector<std::string>{"sh", "-c", "insmod $NPU_MODULE"}).wait(), 0);
  const Client client;
  const Buffer source = client.filled_buffer(1);
  const Buffer target = client.create_buffer();
  const Queue queue = client.create_queue();
  queue.submit_all({Job::endless(), Job::copy(source.read(), target.write())});
  ASSERT_TRUE(eventually([] { return read_text(debugfs_path("state")).contains("published 2"); }));
  restart();
  FAIL() << "the guest did not restart";
}

// QEMU is told to let the guest boot again.
TEST(Reboot, InOrderStopsTheWorkerFirst) {
  restart_mid_job([] { reboot(RB_AUTOBOOT); });
}

// With the device's own arguments there must be no second boot, which CTest checks.
TEST(Reboot, WithoutWarningEndsTheMachine) {
  restart_mid_job([] { write_text("/proc/sysrq-trigger", "b"); });
}

}  // namespace
}  // namespace npu::test
