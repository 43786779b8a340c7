// SPDX-License-Identifier: MIT
// Devices that come and go. The guest has two, and the tests of Unplug and Loss each end one
// for good.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "tests/kernel/support/client.h"
#include "tests/kernel/support/device_control.h"
#include "tests/kernel/support/fences.h"
#include "tests/kernel/support/system.h"

namespace npu::test {
namespace {

constexpr uint32_t kSeed = 41;
constexpr uint64_t kMebibyte = 1 << 20;

int run(const std::vector<std::string>& command) {
  return Child(command).wait();
}

int create_queue_error(const Client& client) {
  return ioctl_error(client.fd(), DRM_IOCTL_NPU_QUEUE_CREATE, drm_npu_queue_create{});
}

bool node_exists(int number) {
  return access(formatted("/dev/accel/accel{}", number).c_str(), F_OK) == 0;
}

// Shortens the driver's patience with a silent device.
struct ShortWatchdog : ModuleParameter {
  ShortWatchdog() : ModuleParameter("watchdog_ms", 1000) {}
};

// A client with a job that runs, one behind it, and one that waits on another queue, and with
// buffers that are mapped, exported and in use.
struct BusyClient {
  explicit BusyClient(int device_number) : client(device_number) {
    submit(queue, Job::endless().using_range(buffer.read()));
    submit(queue, Job::copy(buffer.read(), target.write()));
    submit(client.create_queue(), Job::nop().after_file(fences[1].get()));
    EXPECT_TRUE(queue.stays_pending(1));
  }

  void submit(const Queue& to, Job job) {
    const uint32_t syncobj = client.create_syncobj();
    to.submit(job.signalling(syncobj));
    fences.push_back(client.export_sync_file(syncobj));
  }

  void expect_device_lost() {
    for (const UniqueFd& fence : fences) EXPECT_EQ(final_fence_status(fence.get()), -ENODEV);
    EXPECT_EQ(create_queue_error(client), ENODEV);
    EXPECT_EQ(queue.submit_error(Job::nop()), ENODEV);
    EXPECT_TRUE(holds(buffer.bytes(), kSeed));

    client.close();
    const Mapping shared(kPage, PROT_READ, MAP_SHARED, exported.get());
    EXPECT_TRUE(holds(shared.bytes(), kSeed));
  }

  Client client;
  Queue queue = client.create_queue();
  Buffer buffer = client.filled_buffer(kSeed);
  Buffer target = client.create_buffer();
  UniqueFd exported = client.export_buffer(buffer);
  std::vector<UniqueFd> fences;
};

// The node's number is free again only once the last client and buffer have gone.
void rebind(const BusDevice& device) {
  ASSERT_TRUE(eventually([&] {
    device.bind();
    if (!node_exists(0)) device.unbind();
    return node_exists(0);
  }));
  EXPECT_TRUE(Client().works());
}

TEST(Binding, UnbindFailsJobsInFlightAndKeepsMappings) {
  const BusDevice device(0);
  {
    const Gate never_opened;
    BusyClient busy(0);
    busy.submit(busy.client.create_queue(), Job::nop().after_file(never_opened.sync_file()));
    auto waiter = std::async(std::launch::async, [&] { return busy.queue.status(2); });
    ASSERT_EQ(waiter.wait_for(std::chrono::seconds(1)), std::future_status::timeout);

    device.unbind();
    EXPECT_EQ(waiter.get(), DRM_NPU_STATUS_DEVICE_LOST);
    EXPECT_FALSE(node_exists(0));
    busy.expect_device_lost();
  }
  rebind(device);
}

TEST(Binding, NewDeviceWorksWhileAClientHoldsTheOldOne) {
  const BusDevice device(0);
  {
    BusyClient busy(0);
    device.unbind();
    device.bind();

    const Client client(2);
    const Buffer old = client.import_buffer(busy.exported.get());
    const Buffer target = client.create_buffer();
    EXPECT_EQ(client.create_queue().run(Job::copy(old.read(), target.write())), DRM_NPU_STATUS_OK);
    EXPECT_TRUE(holds(target.bytes(), kSeed));
    device.unbind();
  }
  rebind(device);
}

TEST(Binding, UnbindMayComeInTheMiddleOfAnyIoctl) {
  const BusDevice device(0);
  std::atomic<int> rounds = 0;
  const auto use_until_refused = [&] {
    const Client client;
    try {
      while (Client().works()) ++rounds;
    } catch (const Failure&) {
      return create_queue_error(client);
    }
    return create_queue_error(client);
  };
  std::array users{std::async(std::launch::async, use_until_refused),
                   std::async(std::launch::async, use_until_refused)};
  ASSERT_TRUE(eventually([&] { return rounds >= 8; }));

  device.unbind();
  for (auto& user : users) EXPECT_EQ(user.get(), ENODEV);
  rebind(device);
}

TEST(Binding, UnbindOvertakesTheRecoveryFromAHang) {
  const BusDevice device(0);
  {
    inject("hang");
    BusyClient busy(0);
    device.unbind();
    for (const UniqueFd& fence : busy.fences) EXPECT_LT(final_fence_status(fence.get()), 0);
  }
  rebind(device);
}

TEST(Pci, ModuleStaysWhileAFenceIsHeldAndThenReloads) {
  std::vector<UniqueFd> fences = std::move(BusyClient(0).fences);
  EXPECT_EQ(final_fence_status(fences[0].get()), -ECANCELED);
  EXPECT_NE(run({"sh", "-c", "rmmod npu 2>/dev/null"}), 0);

  fences.clear();
  ASSERT_TRUE(eventually([] { return run({"sh", "-c", "rmmod npu 2>/dev/null"}) == 0; }));
  EXPECT_FALSE(node_exists(0));
  ASSERT_EQ(run({"sh", "-c", "insmod $NPU_MODULE"}), 0);
  for (int number = 0; number < 2; ++number) EXPECT_TRUE(Client(number).works());
}

TEST(Pci, ProbeOfASilentDeviceTimesOutAndCanBeRepeated) {
  const BusDevice device(0);
  {
    const ShortWatchdog watchdog;
    signal_device("STOP", "device", 0);
    device.unbind();
    EXPECT_THROW(device.bind(), Failure);
    signal_device("CONT", "device", 0);
  }
  rebind(device);
}

void set_failure_filter(const std::string& name, uint64_t value) {
  for (const std::string& path : matching_paths("/sys/kernel/debug/fail*/" + name)) {
    write_text(path, std::to_string(value));
  }
}

uint64_t hexadecimal(const std::string& text) {
  return std::stoull(text, nullptr, 16);
}

// Failures strike only a few calls below the driver, which spares hundreds in sysfs and debugfs.
void aim_failures_at_the_driver() {
  const uint64_t code = hexadecimal(read_text("/sys/module/npu/sections/.text"));
  set_failure_filter("require-start", code);
  set_failure_filter("require-end", code + std::stoull(read_text("/sys/module/npu/coresize")));
  set_failure_filter("stacktrace-depth", 10);

  // If this function fails, the DRM core of Linux 6.12 puts an error pointer, whatever the driver.
  const std::string symbols = read_text("/proc/kallsyms");
  const size_t name = symbols.find(" drm_sysfs_minor_alloc\n");
  ASSERT_NE(name, std::string::npos);
  const auto address_after = [&](size_t end) { return hexadecimal(symbols.substr(end + 1, 16)); };
  set_failure_filter("reject-start", address_after(symbols.rfind('\n', name)));
  set_failure_filter("reject-end", address_after(symbols.find('\n', name)));
}

TEST(FailingProbe, EveryFailedAllocationUnwinds) {
  aim_failures_at_the_driver();
  const BusDevice device(0);
  const std::string name = device.name();
  const UniqueFd bind(open(device.bind_file().c_str(), O_WRONLY | O_CLOEXEC));
  const UniqueFd countdown = open_file("/proc/thread-self/fail-nth");
  write_text("/sys/kernel/debug/failslab/verbose", "0");
  write_text("/sys/kernel/debug/failslab/ignore-gfp-wait", "N");

  int refusals = 0;
  for (int allocation = 1;; ++allocation) {
    if (device.bound()) device.unbind();
    const std::string number = std::to_string(allocation);
    std::array<char, 16> left{};
    ASSERT_GT(pwrite(countdown.get(), number.data(), number.size(), 0), 0);
    refusals += pwrite(bind.get(), name.data(), name.size(), 0) < 0 ? 1 : 0;
    ASSERT_GT(pread(countdown.get(), left.data(), left.size(), 0), 0);
    ASSERT_EQ(pwrite(countdown.get(), "0", 1, 0), 1);
    if (left[0] != '0') break;
  }
  EXPECT_GT(refusals, 10);
  EXPECT_TRUE(Client().works());
}

int64_t free_pages_above_4_gib() {
  const std::string zones = read_text("/proc/zoneinfo");
  return number_after(zones.substr(zones.find("Normal")), "pages free");
}

TEST(HighMemory, DeviceReachesBuffersAbove4GiB) {
  constexpr uint64_t kSize = 32 * kMebibyte;
  const Client client;
  const int64_t before = free_pages_above_4_gib();
  const Buffer source = client.filled_buffer(kSeed, kSize);
  const Buffer target = client.create_buffer(kSize);
  ASSERT_GT(before - free_pages_above_4_gib(), static_cast<int64_t>(kSize / kPage));

  EXPECT_EQ(client.create_queue().run(Job::copy(source.read(), target.write())), DRM_NPU_STATUS_OK);
  EXPECT_TRUE(holds(target.bytes(), kSeed));
}

TEST(TwoDevices, OneWaitsForABufferThatTheOtherWrites) {
  const Client first(0);
  const Client second(1);
  const Gate gate;
  const Buffer source = first.filled_buffer(kSeed);
  const Buffer middle = first.create_buffer();
  const Buffer imported = second.import_buffer(first.export_buffer(middle).get());
  const Buffer target = second.create_buffer();

  first.create_queue().submit(
      Job::copy(source.read(), middle.write()).after_file(gate.sync_file()));
  const Queue queue = second.create_queue();
  const uint64_t copy = queue.submit(Job::copy(imported.read(), target.write()));
  EXPECT_TRUE(queue.stays_pending(copy));

  gate.open();
  EXPECT_EQ(queue.status(copy), DRM_NPU_STATUS_OK);
  EXPECT_TRUE(holds(target.bytes(), kSeed));
}

TEST(TwoDevices, ResetOfOneLeavesTheOtherAlone) {
  const Client client(1);
  const Queue queue = client.create_queue();
  const uint64_t job = queue.submit(Job::endless());
  ASSERT_TRUE(queue.stays_pending(job));

  inject("reset", 0);
  queue.cancel(job);
  EXPECT_EQ(queue.wait(job).restarts, 0U);
  EXPECT_EQ(client.usage().device_resets, 0U);
}

TEST(Recovery, KilledWorkerFailsOnlyTheJobThatItRan) {
  const BusyClient busy(0);
  signal_device("KILL", "worker", 0);

  EXPECT_EQ(busy.queue.status(1), DRM_NPU_STATUS_HUNG);
  EXPECT_EQ(busy.queue.status(2), DRM_NPU_STATUS_OK);
  EXPECT_TRUE(holds(busy.target.bytes(), kSeed));
}

TEST(Recovery, StoppedWorkerIsReplacedAndTheWaitingJobRuns) {
  const Client client;
  const Queue queue = client.create_queue();
  uint64_t job = 0;
  {
    const ShortWatchdog watchdog;
    const uint32_t resets = client.usage().device_resets;
    signal_device("STOP", "worker", 0);
    job = queue.submit(Job::nop());
    ASSERT_TRUE(eventually([&] { return client.usage().device_resets > resets; }));
  }
  const drm_npu_result result = queue.wait(job);
  EXPECT_EQ(result.status, DRM_NPU_STATUS_OK);
  EXPECT_EQ(result.restarts, 1U);
}

TEST(Recovery, ProgramAndThenClientAreBannedForCausingResets) {
  const Client client;
  const Queue spare = client.create_queue();
  const std::string image = "the driver never reads this";
  const auto loaded =
      call(client.fd(), DRM_IOCTL_NPU_PROGRAM_LOAD,
           drm_npu_program_load{
               .image = address_of(image.data()), .image_size = image.size(), .queue = spare.id});
  spare.wait(loaded.sequence);
  Job use_program;
  use_program.fields.program = loaded.program;
  const auto hang = [&](Job job) {
    inject("hang");
    return client.create_queue().run(job.with_timeout(1000));
  };

  for (int reset = 0; reset < 3; ++reset) ASSERT_EQ(hang(use_program), DRM_NPU_STATUS_HUNG);
  EXPECT_EQ(spare.submit_error(use_program), EPERM);

  for (int reset = 0; reset < 2; ++reset) ASSERT_EQ(hang(Job::nop()), DRM_NPU_STATUS_HUNG);
  EXPECT_EQ(spare.submit_error(Job::nop()), EPERM);
  EXPECT_EQ(client.usage().banned, 1U);
  EXPECT_TRUE(Client().works());
}

TEST(Unplug, FailsJobsInFlightAndLeavesTheOtherDevice) {
  BusyClient busy(1);
  ASSERT_EQ(run({"npu-vm-control", "unplug", "1"}), 0);
  ASSERT_TRUE(eventually([] { return !node_exists(1); }));
  busy.expect_device_lost();
  EXPECT_TRUE(Client(0).works());
}

TEST(Suspend, JobsAndBuffersComeThrough) {
  const BusyClient busy(0);
  write_text("/sys/power/mem_sleep", "deep");
  write_text("/sys/power/state", "mem");
  ASSERT_EQ(read_text("/sys/power/suspend_stats/success"), "1\n");

  EXPECT_TRUE(busy.queue.stays_pending(1));
  busy.queue.cancel(1);
  EXPECT_EQ(busy.queue.wait(1).restarts, 1U);
  EXPECT_EQ(busy.queue.status(2), DRM_NPU_STATUS_OK);
  EXPECT_TRUE(holds(busy.target.bytes(), kSeed));
}

TEST(Loss, KilledDeviceFailsItsJobs) {
  const ShortWatchdog watchdog;
  BusyClient busy(0);
  signal_device("KILL", "device", 0);
  busy.expect_device_lost();
}

// Keeps the device in the middle of a copy until the queue takes no more.
void copy_without_pause(const Queue& queue, const Buffer& source, const Buffer& target) {
  constexpr uint64_t kAhead = 128;
  const std::vector batch(32, Job::copy(source.read(), target.write()));
  while (queue.submit_all_error(batch) == 0) {
    const uint64_t submitted = queue.state().submitted;
    if (submitted > kAhead) queue.wait(submitted - kAhead);
  }
}

TEST(Loss, StoppedDeviceThatContinuesChangesNoReusedPage) {
  constexpr uint64_t kSize = 16 * kMebibyte;
  const ShortWatchdog watchdog;
  const bool local = Client(1).device().transport == DRM_NPU_TRANSPORT_LOCAL;
  {
    const Client client(1);
    const Buffer source = client.filled_buffer(kSeed, kSize);
    const Buffer target = client.create_buffer(kSize);
    const Queue queue = client.create_queue();
    std::jthread feeder(copy_without_pause, queue, std::cref(source), std::cref(target));
    EXPECT_TRUE(eventually([&] { return queue.state().completed > 0; }));
    signal_device("STOP", "device", 1);
    feeder.join();
    EXPECT_EQ(queue.status(queue.state().submitted), DRM_NPU_STATUS_DEVICE_LOST);
    // A new buffer could get the device address that a failed job still writes to.
    EXPECT_EQ(ioctl_error(client.fd(), DRM_IOCTL_NPU_BO_CREATE, drm_npu_bo_create{kSize}),
              local ? 0 : ENODEV);
  }
  // Freed pages are the first to be used again.
  const Mapping reused = Mapping::anonymous(8 * kSize);
  fill(reused.bytes(), kSeed + 1);
  // The worker goes on first, since its supervisor would end it at once.
  signal_device("CONT", "worker", 1);
  sleep(1);
  signal_device("CONT", "device", 1);
  if (local) {
    EXPECT_TRUE(eventually([] { return !node_exists(1); })) << "the service kept a dead device";
  }
  EXPECT_TRUE(holds(reused.bytes(), kSeed + 1));
}

}  // namespace
}  // namespace npu::test
