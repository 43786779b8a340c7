// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <random>

#include <gtest/gtest.h>

#include "base/error.h"
#include "firmware/control/shared_field.h"
#include "firmware/host/link.h"
#include "firmware/host/sandbox.h"
#include "tests/firmware/host/mock_qemu.h"
#include "tests/firmware/mock_driver/mock_driver.h"
#include "tests/support/child_process.h"

namespace npu::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif
constexpr const char* kNoMemoryLimit = "a sanitizer's shadow memory would pass any limit";

Words npu_device(Words arguments) {
  arguments.insert(arguments.begin(), NPU_DEVICE_PROGRAM);
  return arguments;
}

class CommandLine : public testing::Test {
 public:
  CommandLine() {
    std::string pattern = fs::temp_directory_path() / "npu-device-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) fail_errno("cannot make a folder");
    folder = pattern;
    socket = folder + "/socket";
    ram_file = folder + "/ram";
  }
  ~CommandLine() override { fs::remove_all(folder); }

  Words with_paths(Words more) const {
    more.insert(more.end(), {"--socket", socket, "--ram-file", ram_file});
    return more;
  }
  static std::string output_of(const Words& arguments, int status) {
    return test::output_of(npu_device(arguments), status);
  }
  static void make_file(const std::string& path, mode_t mode, off_t size) {
    const UniqueFd file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, mode));
    ASSERT_EQ(::fchmod(file.get(), mode), 0);
    ASSERT_EQ(::ftruncate(file.get(), size), 0);
  }

  std::string folder;
  std::string socket;
  std::string ram_file;
};

TEST_F(CommandLine, PrintsTheRamTableOfQ35) {
  const auto table = [](const char* size) {
    return output_of({"--ram-size", size, "--print-ram-table"}, 0);
  };
  EXPECT_EQ(table("2815M"), "0x0:0x0:0xaff00000\n");
  EXPECT_EQ(table("2816M"), "0x0:0x0:0x80000000\n0x100000000:0x80000000:0x30000000\n");
  EXPECT_EQ(table("6G"), "0x0:0x0:0x80000000\n0x100000000:0x80000000:0x100000000\n");
}

TEST_F(CommandLine, PrintsQemuArgumentsWithCommasEscaped) {
  Words arguments{"--socket=a,b", "--ram-file=c,d", "--ram-size=1G", "--print-qemu-arguments"};
  const std::string first = output_of(arguments, 0);
  EXPECT_TRUE(holds(first, "size=1024M,mem-path=c,,d\n"));
  EXPECT_TRUE(holds(first, "-chardev\nsocket,id=npu0-socket,path=a,,b\n"));
  EXPECT_TRUE(holds(first, "\n-no-reboot\n"));
  arguments.emplace_back("--index=1");
  EXPECT_TRUE(output_of(arguments, 0).starts_with("-chardev\nsocket,id=npu1-socket"));
}

TEST_F(CommandLine, AWrongCallHasStatusTwo) {
  EXPECT_TRUE(holds(output_of({}, 2), "--socket or --local"));
  EXPECT_TRUE(holds(output_of(with_paths({}), 2), "--ram-size"));
  EXPECT_TRUE(holds(output_of(with_paths({"--ram-size=1G", "--local"}), 2), "excludes"));
  EXPECT_TRUE(holds(output_of(with_paths({"--ram-size=1G", "--threads=0"}), 2), "--threads"));
}

TEST_F(CommandLine, RefusesRamThatIsMisalignedShortOrOpenToOthers) {
  EXPECT_TRUE(holds(output_of(with_paths({"--ram-size=1000"}), 1), "whole number of MiB"));
  EXPECT_TRUE(holds(output_of(with_paths({"--ram-region=1:0:4096"}), 1), "whole pages"));
  make_file(ram_file, 0640, 1 << 20);
  EXPECT_TRUE(holds(output_of(with_paths({"--ram-size=2M"}), 1), "has 1048576 bytes"));
  EXPECT_TRUE(holds(output_of(with_paths({"--ram-size=1M"}), 1), "mode 600"));
  EXPECT_EQ(fs::file_size(ram_file), 1U << 20);
}

TEST_F(CommandLine, RefusesRamThatAnotherUserMade) {
  make_file(ram_file, 0600, 1 << 20);
  if (::chown(ram_file.c_str(), ::geteuid() + 1, -1) != 0) {
    GTEST_SKIP() << "only root can give a file away, and then still open it";
  }
  EXPECT_TRUE(holds(output_of(with_paths({"--ram-size=1M"}), 1), "make it your own"));
}

TEST_F(CommandLine, NeverReplacesWhatIsAtTheSocketsPath) {
  make_file(socket, 0600, 5);
  EXPECT_TRUE(holds(output_of(with_paths({"--ram-size=1M"}), 1), "exists already"));
  EXPECT_EQ(fs::file_size(socket), 5U);
}

TEST_F(CommandLine, ItsFilesAreTheOwnersAloneAndGoWithIt) {
  const mode_t usual = ::umask(0);
  ChildProcess device(npu_device(with_paths({"--ram-size=1M"})));
  ::umask(usual);
  await([&] { return fs::exists(socket); });
  for (const std::string& path : {socket, ram_file}) {
    EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
  ::kill(device.id(), SIGTERM);
  EXPECT_EQ(device.wait(), 0);
  EXPECT_TRUE(fs::is_empty(folder));
}

// npu-device with a running worker. Its RAM is the second region of a table.
class Supervisor : public CommandLine {
 public:
  static constexpr size_t kRamBytes = 16 << 20;

  Supervisor() {
    const UniqueFd file(::open(ram_file.c_str(), O_RDWR | O_CLOEXEC));
    ram = Mapping(kRamBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0x10000);
    driver.emplace(qemu->work(), ram.bytes(), uint64_t{1} << 32, [this] {
      if (load_shared(qemu->work().worker.awake) == 0) qemu->ring(NPU_DOORBELL_WORKER);
      qemu->await_interrupt();
    });
    reset();
  }

  void reset() {
    qemu->request(++generation);
    driver->clear_rings();
    qemu->request(++generation);
    while (load_shared(qemu->work().worker.ready) != generation) qemu->await_interrupt();
  }
  // 0 if there is none.
  pid_t worker() const {
    return std::stoi("0" + file_text(formatted("/proc/{0}/task/{0}/children", device.id())));
  }
  std::string worker_file(const char* name) const {
    return formatted("/proc/{}/{}", worker(), name);
  }

  ChildProcess device{
      npu_device(with_paths({"--ram-region=0:0:0x10000", "--threads=2", "--memory=64M",
                             "--ram-region=0x100000000:0x10000:0x1000000"}))};
  std::optional<MockQemu> qemu{socket};
  Mapping ram;
  std::optional<MockDriver> driver;
  uint32_t generation = 1;
};

TEST_F(Supervisor, RunsAProgramOnTwoThreadsInsideTheSandbox) {
  EXPECT_EQ(qemu->control().magic, NPU_MAGIC);
  EXPECT_EQ(qemu->work().identity.memory_size, 64U << 20);
  constexpr int64_t kBytes = 1 << 20;
  driver->load(0, inverting_program({kBytes}), {default_isa(), 2});
  const std::vector ranges{driver->map(Data(kBytes, std::byte{5}), NPU_RANGE_READ),
                           driver->map(Data(kBytes), NPU_RANGE_WRITE)};
  const RangeBinding input{{kUInt8}, 0};
  const RangeBinding output{{kUInt8}, 1};
  const npu_completion completion =
      driver->execute(driver->run(0, ranges, {{&input, 1}, {&output, 1}}));
  EXPECT_STREQ(completion.message, "");
  EXPECT_EQ(driver->read(ranges[1]), Data(kBytes, std::byte{250}));
  EXPECT_EQ(driver->execute(driver->command(99)).status, uint32_t{NPU_STATUS_BAD_ARGUMENTS});
}

TEST_F(Supervisor, TheWorkerIsConfinedAndCannotReachTheControlPage) {
  const std::string status = file_text(worker_file("status"));
  EXPECT_TRUE(holds(status, "Seccomp:\t2"));
  EXPECT_TRUE(holds(status, "NoNewPrivs:\t1"));
  EXPECT_TRUE(holds(status, "CapPrm:\t0000000000000000"));
  EXPECT_EQ(std::distance(fs::directory_iterator(worker_file("fd")), {}), 3);
  const std::string maps = file_text(worker_file("maps"));
  const size_t shared = maps.find("npu-shared");
  ASSERT_EQ(shared, maps.rfind("npu-shared"));
  const size_t line = maps.rfind('\n', shared);
  EXPECT_TRUE(holds(maps.substr(line, shared - line), "rw-s 00010000"));
  EXPECT_FALSE(holds(file_text(formatted("/proc/{}/maps", device.id())), ram_file));
}

TEST_F(Supervisor, TheWorkerHasTheStatedLimitsOnMemory) {
  const auto hard_limit = [&](__rlimit_resource resource) {
    rlimit limit{};
    EXPECT_EQ(::prlimit(worker(), resource, nullptr, &limit), 0);
    return limit.rlim_max;
  };
  EXPECT_EQ(hard_limit(RLIMIT_CORE), 0U);
  if (kSanitized) GTEST_SKIP() << kNoMemoryLimit;
  // One and a half times --memory, 1.5 GiB, and the stacks of the second core.
  EXPECT_EQ(hard_limit(RLIMIT_DATA), rlim_t{96 + 1536 + 256} << 20);
}

TEST_F(Supervisor, NoWakeUpIsLost) {
  for (int job = 0; job < 2'000; ++job) {
    ASSERT_EQ(driver->execute(driver->nop()).status, uint32_t{NPU_STATUS_OK});
    if (job % 4 == 0) ::usleep(job % 60);
  }
}

TEST_F(Supervisor, AnIdleDeviceIsNeverScheduled) {
  driver->execute(driver->nop());
  const std::string supervisor = formatted("/proc/{}/status", device.id());
  const auto switches_once_asleep = [](const std::string& path) {
    await([&] { return holds(file_text(path), "S (sleeping)"); });
    const std::string status = file_text(path);
    return status.substr(status.find("voluntary_ctxt_switches"));
  };
  const auto switches = [&] {
    return switches_once_asleep(supervisor) + switches_once_asleep(worker_file("status"));
  };
  const std::string before = switches();
  ::usleep(200'000);
  EXPECT_EQ(switches(), before);
}

TEST_F(Supervisor, AcknowledgesAResetOnlyOnceAHungAndStoppedWorkerIsGone) {
  npu_command hang = driver->nop();
  hang.flags = NPU_COMMAND_INJECT_HANG;
  driver->submit(hang);
  qemu->ring(NPU_DOORBELL_WORKER);
  await([&] { return load_shared(qemu->work().rings[0].activity) == NPU_ACTIVITY_RUNNING; });
  const std::string process = worker_file("");
  ::kill(worker(), SIGSTOP);
  qemu->request(generation + 1);
  EXPECT_FALSE(fs::exists(process));
  EXPECT_EQ(qemu->work().rings[0].activity, uint32_t{NPU_ACTIVITY_RUNNING});
  reset();
  EXPECT_EQ(driver->execute(driver->nop()).status, uint32_t{NPU_STATUS_OK});
  EXPECT_EQ(qemu->control().crashed, 0U);
}

TEST_F(Supervisor, ReportsACrashAndStartsAnotherWorkerWhenAsked) {
  ::kill(worker(), SIGKILL);
  while (load_shared(qemu->control().crashed) != generation) qemu->await_interrupt();
  EXPECT_EQ(worker(), 0);
  reset();
  EXPECT_EQ(driver->execute(driver->nop()).status, uint32_t{NPU_STATUS_OK});
  EXPECT_TRUE(holds(device.output(), "the worker ended unasked: Killed"));
}

TEST_F(Supervisor, KeepsNothingOfTheWorkersThatItReplaced) {
  const auto holdings = [&] {
    const std::string folder = formatted("/proc/{}/", device.id());
    return std::pair(std::distance(fs::directory_iterator(folder + "fd"), {}),
                     file_text(folder + "maps"));
  };
  const auto before = holdings();
  for (int round = 0; round < 100; ++round) {
    if (round % 2 == 0) ::kill(worker(), round % 4 == 0 ? SIGKILL : SIGSTOP);
    reset();
  }
  EXPECT_EQ(holdings(), before);
}

TEST_F(Supervisor, OutlivesGarbageInAllOfTheSharedMemory) {
  EXPECT_NE(::ftruncate(qemu->shared_file(), 0), 0);
  std::mt19937 random(4);
  auto* words = reinterpret_cast<uint32_t*>(&qemu->control());
  for (int round = 0; round < 50; ++round) {
    for (size_t word = 0; word < NPU_SHARED_SIZE / 4; word += 1 + word / 4096) {
      store_shared(words[word], random() % 2 == 0 ? random() : random() % 40);
    }
    qemu->ring(NPU_DOORBELL_SUPERVISOR);
    qemu->ring(NPU_DOORBELL_WORKER);
    ::usleep(1000);
  }
  generation = 1001;
  reset();
  EXPECT_EQ(driver->execute(driver->nop()).status, uint32_t{NPU_STATUS_OK});
  EXPECT_EQ(device.output(), "");
}

TEST_F(Supervisor, EndsWithItsWorkerWhenQemuGoes) {
  const std::string process = worker_file("");
  qemu.reset();
  EXPECT_EQ(device.wait(), 0);
  EXPECT_FALSE(fs::exists(process));
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(Supervisor, TakesItsWorkerAlongWhenKilled) {
  const std::string status = worker_file("status");
  ::kill(device.id(), SIGKILL);
  EXPECT_NO_THROW(await([&] { return !fs::exists(status) || holds(file_text(status), "zombie"); }));
}

// Runs `check` in a confined child process.
void expect_in_sandbox(const std::function<bool()>& check) {
  const auto confined = [&] {
    const UniqueFd doorbell = make_event();
    const UniqueFd interrupt = make_event();
    enter_sandbox(doorbell.get(), interrupt.get(), 512 << 20);
    ::_exit(check() ? 0 : 1);
  };
  // A death test would not do: the sandbox closes the pipe that it reports through.
  const pid_t child = ::fork();
  if (child == 0) confined();
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

bool refused(long result) {
  return result == -1 && errno == EPERM;
}

long map_memory(size_t bytes, int protection, int kind = MAP_PRIVATE) {
  return reinterpret_cast<long>(::mmap(nullptr, bytes, protection, kind | MAP_ANONYMOUS, -1, 0));
}

TEST(Sandbox, AllowsNoFilesSocketsProcessesOrNewCode) {
  const pid_t test = ::getpid();
  expect_in_sandbox([] { return refused(::open("/dev/null", O_RDONLY)); });
  expect_in_sandbox([] { return refused(::socket(AF_UNIX, SOCK_STREAM, 0)); });
  expect_in_sandbox([] { return refused(::fork()); });
  expect_in_sandbox([&] { return refused(::kill(test, 0)) && refused(::tgkill(test, test, 0)); });
  expect_in_sandbox([] { return refused(map_memory(4096, PROT_WRITE | PROT_EXEC)); });
  expect_in_sandbox([] { return refused(map_memory(4096, PROT_WRITE, MAP_SHARED)); });
}

TEST(Sandbox, LimitsMemory) {
  if (kSanitized) GTEST_SKIP() << kNoMemoryLimit;
  expect_in_sandbox([] { return map_memory(64 << 20, PROT_WRITE) != -1; });
  expect_in_sandbox([] { return map_memory(512 << 20, PROT_WRITE) == -1 && errno == ENOMEM; });
  // Memory that is not writable does not count, so it must never hold a page.
  expect_in_sandbox([] { return refused(map_memory(4096, PROT_READ)); });
  expect_in_sandbox([] {
    const Mapping counted = Mapping::anonymous(4096);
    return refused(::mprotect(counted.data(), 4096, PROT_READ)) &&
           refused(::mprotect(counted.data(), 4096, PROT_NONE));
  });
}

}  // namespace
}  // namespace npu::test
