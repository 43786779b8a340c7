// SPDX-License-Identifier: MIT
// The control node of the local transport, with the test as the service.
#include <gtest/gtest.h>
#include <npu_device.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/klog.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <thread>

#include "tests/kernel/support/client.h"
#include "tests/kernel/support/system.h"

namespace npu::test {
namespace {

constexpr const char* kNode = "/dev/" NPU_LOCAL_NODE_NAME;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kReadNewestLog = 3;

// Whether an access to the window raises SIGBUS.
bool faults(volatile std::byte* byte, bool write = false) {
  static sigjmp_buf escape;
  const auto usual = signal(SIGBUS, [](int) { siglongjmp(escape, 1); });
  if (sigsetjmp(escape, 1) != 0) {
    signal(SIGBUS, usual);
    return true;
  }
  const std::byte value = *byte;
  if (write) *byte = value;
  signal(SIGBUS, usual);
  return false;
}

// A device that answers its supervisor's doorbell and pings, and leaves commands on the rings.
class IdleService {
 public:
  IdleService() {
    control().magic = NPU_MAGIC;
    control().major = NPU_CONTRACT_MAJOR;
  }

  int node() const { return node_.get(); }
  npu_control& control() const { return *reinterpret_cast<npu_control*>(shared_.data()); }
  npu_work& work() const { return *reinterpret_cast<npu_work*>(shared_.data() + NPU_WORK_OFFSET); }
  npu_local_start wiring() const { return {{doorbell_.get(), doorbell_.get()}, interrupt_.get()}; }

  Mapping map_window() const {
    return {NPU_LOCAL_MEMORY_SIZE, kReadWrite, MAP_SHARED, node(), NPU_LOCAL_MEMORY_OFFSET};
  }

  npu_local_status start() {
    call(node(), NPU_LOCAL_IOCTL_START, wiring());
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) answer();
    });
    pollfd probed{node(), POLLIN, 0};
    EXPECT_EQ(poll(&probed, 1, kPatienceSeconds * 1000), 1);
    return call(node(), NPU_LOCAL_IOCTL_STATUS, npu_local_status{});
  }

 private:
  void answer() const {
    pollfd rung{doorbell_.get(), POLLIN, 0};
    eventfd_t count = 0;
    if (poll(&rung, 1, 20) != 1 || eventfd_read(doorbell_.get(), &count) != 0) return;

    if (work().ping != work().worker.pong) {
      std::memcpy(&work().worker.pong_value, map_window().data() + work().ping_address, 8);
      std::atomic_ref(work().worker.pong) = work().ping;
    }
    const uint32_t request = std::atomic_ref(control().request);
    if ((request & NPU_GENERATION_RUN) != 0) std::atomic_ref(work().worker.ready) = request;
    std::atomic_ref(control().acknowledged) = request;
    eventfd_write(interrupt_.get(), 1);
  }

  UniqueFd node_ = open_file(kNode);
  UniqueFd doorbell_{eventfd(0, EFD_CLOEXEC)};
  UniqueFd interrupt_{eventfd(0, EFD_CLOEXEC)};
  Mapping shared_{NPU_SHARED_SIZE, kReadWrite, MAP_SHARED, node_.get()};
  std::jthread thread_;
};

// A job on the ring of an idle service, which reads one buffer and writes another.
class Window : public testing::Test {
 protected:
  Window() {
    queue.submit(Job::nop().using_range(input.read()).using_range(output.write()));
    EXPECT_TRUE(eventually([&] { return std::atomic_ref(ring.submitted) == 1; }));
  }

  std::byte* translate(uint64_t address) const {
    uint64_t table = ring.commands[0].page_table;
    for (const int shift : {30, 21, 12}) {
      const auto* entries = reinterpret_cast<const uint64_t*>(window.data() + table);
      table = entries[(address >> shift) % NPU_TABLE_ENTRIES] & NPU_PTE_ADDRESS_MASK;
    }
    return window.data() + table + (address % NPU_PAGE_SIZE);
  }

  std::byte* range(int index) const {
    return translate(
        reinterpret_cast<const npu_range*>(translate(ring.commands[0].payload))[index].address);
  }

  IdleService service;
  int number = static_cast<int>(service.start().minor);
  Mapping window = service.map_window();
  npu_ring& ring = service.work().rings[0];
  Client client{number};
  Buffer input = client.filled_buffer(5, kPage, DRM_NPU_BO_READ_ONLY);
  Buffer output = client.create_buffer();
  Queue queue = client.create_queue();

  // Closing the client waits for the job, which only a reset can end.
  void TearDown() override {
    queue.cancel(1);
    inject("reset", number);
  }
};

TEST_F(Window, ShowsWhatIsMappedForTheDeviceAndNothingElse) {
  EXPECT_TRUE(holds({range(0), kPage}, 5));
  fill({range(1), kPage}, 6);
  EXPECT_TRUE(holds(output.bytes(), 6));

  EXPECT_TRUE(faults(window.data()));
  EXPECT_TRUE(faults(window.data() + NPU_LOCAL_MEMORY_SIZE - 1));
}

TEST_F(Window, KeepsReadOnlyMemoryReadOnlyThroughMprotect) {
  for (const int round : {0, 1}) {
    EXPECT_TRUE(faults(range(0), true)) << round;
    EXPECT_TRUE(faults(window.data() + ring.commands[0].page_table, true)) << round;
    EXPECT_FALSE(faults(range(1), true)) << round;
    ASSERT_EQ(mprotect(window.data(), window.size(), PROT_READ), 0);
    ASSERT_EQ(mprotect(window.data(), window.size(), kReadWrite), 0);
  }
}

TEST_F(Window, LosesABufferThatIsFreed) {
  std::byte* const byte = range(1);
  ASSERT_FALSE(faults(byte));
  TearDown();
  const uint64_t address = byte - window.data();
  window = service.map_window();
  ASSERT_FALSE(faults(window.data() + address));

  output.mapping = {};
  client.close_buffer(output.handle);
  EXPECT_TRUE(faults(window.data() + address));
}

TEST_F(Window, LosesEverythingAtAReset) {
  std::byte* const byte = range(0);
  ASSERT_FALSE(faults(byte));
  inject("reset", number);
  EXPECT_TRUE(faults(byte));
}

TEST(Service, NodeOpensOnlyForRoot) {
  Child user([] {
    drop_privileges();
    return open(kNode, O_RDWR | O_CLOEXEC) < 0 ? errno : 0;
  });
  EXPECT_EQ(user.wait(), EACCES);
}

TEST(Service, RunsWithoutPrivileges) {
  int checked = 0;
  for (const std::string& path : matching_paths("/proc/[0-9]*/status")) {
    const std::string status = read_text(path);
    if (!status.starts_with("Name:\tnpu-")) continue;
    EXPECT_FALSE(status.contains("Uid:\t0\t")) << status;
    EXPECT_TRUE(status.contains("CapPrm:\t0000000000000000")) << status;
    ++checked;
  }
  EXPECT_GE(checked, 2);
}

TEST(Service, BadArgumentsAreRefused) {
  IdleService service;
  npu_local_start start = service.wiring();
  start.flags = 1;
  EXPECT_EQ(ioctl_error(service.node(), NPU_LOCAL_IOCTL_START, start), EINVAL);
  start = service.wiring();
  start.doorbells[1] = -1;
  EXPECT_EQ(ioctl_error(service.node(), NPU_LOCAL_IOCTL_START, start), EBADF);
  start = service.wiring();
  start.interrupt = service.node();
  EXPECT_EQ(ioctl_error(service.node(), NPU_LOCAL_IOCTL_START, start), EINVAL);

  EXPECT_THROW(Mapping(kPage, kReadWrite, MAP_PRIVATE, service.node()), Failure);
  EXPECT_THROW(Mapping(kPage, kReadWrite, MAP_SHARED, service.node(), NPU_SHARED_SIZE), Failure);
  EXPECT_THROW(Mapping(kPage, kReadWrite, MAP_SHARED, service.node(),
                       NPU_LOCAL_MEMORY_OFFSET + NPU_LOCAL_MEMORY_SIZE),
               Failure);

  EXPECT_EQ(service.start().error, 0U);
  EXPECT_EQ(ioctl_error(service.node(), NPU_LOCAL_IOCTL_START, service.wiring()), EBUSY);
}

TEST(Service, LearnsWhyItsDeviceWasRefused) {
  IdleService service;
  service.control().major = NPU_CONTRACT_MAJOR + 1;
  EXPECT_EQ(service.start().error, uint32_t{EPROTONOSUPPORT});

  std::string log(1 << 14, '\0');
  ASSERT_GT(klogctl(kReadNewestLog, log.data(), static_cast<int>(log.size())), 0);
  EXPECT_TRUE(log.contains(formatted("contract version {} and the driver {}",
                                     NPU_CONTRACT_MAJOR + 1, NPU_CONTRACT_MAJOR)));
}

TEST(Service, LeavesNoDeviceIfItEndsDuringTheProbe) {
  const auto devices = [] { return matching_paths("/sys/bus/platform/devices/npu.*").size(); };
  const size_t before = devices();
  {
    const IdleService service;
    call(service.node(), NPU_LOCAL_IOCTL_START, service.wiring());
    ASSERT_TRUE(eventually([&] { return devices() == before + 1; }));
  }
  EXPECT_EQ(devices(), before);
}

TEST(Service, NewOneGivesANewDevice) {
  const auto nodes = [] { return matching_paths("/dev/accel/accel*"); };
  const std::vector<std::string> before = nodes();
  for (int round = 0; round < 2; ++round) {
    Child service(std::vector<std::string>{"npu-device", "--local"});
    ASSERT_TRUE(eventually([&] { return nodes().size() == before.size() + 1; }));
    for (const std::string& node : nodes()) {
      if (std::ranges::count(before, node) == 0) {
        // A node appears a moment before it opens.
        ASSERT_TRUE(eventually([&] { return bool{UniqueFd(open(node.c_str(), O_RDWR))}; }));
        EXPECT_TRUE(Client(node.back() - '0').works());
      }
    }
    service.kill();
    ASSERT_TRUE(eventually([&] { return nodes() == before; }));
  }
}

}  // namespace
}  // namespace npu::test
