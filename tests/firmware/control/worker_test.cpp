// SPDX-License-Identifier: MIT
#include "base/error.h"
#include "tests/firmware/control/mock_device.h"

namespace npu::test {
namespace {

using Pages = MockDriver::Pages;

constexpr uint32_t kEndless = NPU_MAX_TIMEOUT_US;

class Rings : public MockDevice {
 public:
  void make_copy(size_t size) {
    source = driver.map(random_bytes(size), NPU_RANGE_READ);
    destination = driver.map(Data(size), NPU_RANGE_WRITE);
    copy = driver.command(NPU_OPCODE_COPY, {source, destination});
  }

  npu_range source{};
  npu_range destination{};
  npu_command copy{};
};

TEST_F(Rings, TheWorkerAnnouncesWhatItIs) {
  worker->announce(7, {100, 30});
  EXPECT_EQ(work.worker.ready, 7U);
  EXPECT_EQ(interrupts, 1);
  EXPECT_EQ(work.identity.int8_macs_per_second, 200U);
  EXPECT_EQ(work.identity.float_macs_per_second, 60U);
  EXPECT_EQ(work.identity.memory_size, 64U << 20);
  EXPECT_EQ(work.identity.isa, isa_name(device.isa));
  EXPECT_STREQ(work.identity.firmware_version, "1.2.3");
}

TEST_F(Rings, APingReadsSystemMemoryAndNothingBeyond) {
  const auto ping = [&](uint64_t address) {
    work.ping_address = address;
    ++work.ping;
    worker->step();
    EXPECT_EQ(work.worker.pong, work.ping);
    return work.worker.pong_value;
  };
  ram.back() = std::byte{0x12};
  EXPECT_EQ(ping(kRamAddress + kRamBytes - 8), uint64_t{0x12} << 56);
  EXPECT_EQ(ping(kRamAddress + kRamBytes - 7), 0U);
  EXPECT_EQ(ping(kRamAddress - 1), 0U);
  EXPECT_EQ(ping(UINT64_MAX - 3), 0U);
  EXPECT_EQ(interrupts, 4);
}

TEST_F(Rings, CommandsCompleteInOrderRoundTheRingEachWithAnInterrupt) {
  for (int lap = 0; lap < 3; ++lap) {
    uint32_t last = 0;
    for (uint32_t index = 0; index < NPU_RING_DEPTH; ++index) {
      last = driver.submit(driver.command(index % 3 == 0 ? 99 : NPU_OPCODE_NOP), 127);
    }
    driver.wait(last, 127);
    for (uint32_t index = 0; index < NPU_RING_DEPTH; ++index) {
      EXPECT_EQ(work.rings[127].completions[index].status == NPU_STATUS_OK, index % 3 != 0);
    }
  }
  EXPECT_EQ(interrupts, 3 * NPU_RING_DEPTH);
  EXPECT_FALSE(worker->step());
}

TEST_F(Rings, TheWorkerSleepsOnlyWithNoWorkAndAfterSayingSo) {
  int sleeps = 0;
  asleep = [&] {
    EXPECT_EQ(work.worker.awake, 0U);
    ++sleeps;
  };
  worker->idle(0);
  EXPECT_EQ(sleeps, 1);
  EXPECT_EQ(work.worker.awake, 1U);
  driver.submit(driver.nop());
  worker->idle(0);
  EXPECT_EQ(sleeps, 1);
}

TEST_F(Rings, ARingWithAWildCounterIsIgnored) {
  driver.submit(driver.nop());
  work.rings[0].submitted = NPU_RING_DEPTH + 1;
  work.rings_in_use = UINT32_MAX;
  EXPECT_FALSE(worker->step());
  EXPECT_TRUE(ends_with(driver.wait(driver.submit(driver.nop(), 1), 1), NPU_STATUS_OK));
  EXPECT_EQ(work.rings[0].completed, 0U);
}

TEST_F(Rings, EachMalformedCommandIsRefused) {
  const auto refused = [&](uint32_t npu_command::* field, uint32_t value, const char* reason) {
    npu_command command = driver.nop();
    command.*field = value;
    return ends_with(driver.execute(command), NPU_STATUS_BAD_ARGUMENTS, reason);
  };
  EXPECT_TRUE(refused(&npu_command::opcode, 4, "opcode 4"));
  EXPECT_TRUE(refused(&npu_command::opcode, NPU_OPCODE_COPY, "a copy takes"));
  EXPECT_TRUE(refused(&npu_command::opcode, NPU_OPCODE_RUN, "slot 0 is empty"));
  EXPECT_TRUE(refused(&npu_command::flags, 8, "flags 0x8"));
  EXPECT_TRUE(refused(&npu_command::priority, NPU_PRIORITY_COUNT, "priority 3"));
  EXPECT_TRUE(refused(&npu_command::timeout_us, 0, "timeout"));
  EXPECT_TRUE(refused(&npu_command::timeout_us, NPU_MAX_TIMEOUT_US + 1, "timeout"));
  EXPECT_TRUE(refused(&npu_command::range_count, NPU_MAX_RANGES + 1, "257 ranges"));
  EXPECT_TRUE(refused(&npu_command::arguments_size, NPU_MAX_ARGUMENTS_SIZE + 1, "arguments"));
  EXPECT_TRUE(ends_with(driver.execute(driver.prepare(NPU_PROGRAM_SLOTS)), NPU_STATUS_BAD_ARGUMENTS,
                        "no program slot"));
}

TEST_F(Rings, AFailureReachesOnlyTheCommandsThatDependOnIt) {
  npu_command dependent = driver.nop();
  dependent.flags = NPU_COMMAND_AFTER_PREVIOUS;
  EXPECT_TRUE(ends_with(driver.execute(dependent), NPU_STATUS_OK));
  driver.execute(driver.command(99));
  EXPECT_TRUE(ends_with(driver.execute(dependent), NPU_STATUS_DEPENDENCY_FAILED));
  EXPECT_TRUE(ends_with(driver.execute(dependent), NPU_STATUS_DEPENDENCY_FAILED));
  EXPECT_TRUE(ends_with(driver.execute(driver.nop()), NPU_STATUS_OK));
  EXPECT_TRUE(ends_with(driver.execute(dependent), NPU_STATUS_OK));
}

TEST_F(Rings, ACommandIsReadOnce) {
  const uint32_t number = driver.submit(driver.nop(2'000));
  worker->step();
  work.rings[0].commands[0] = driver.command(99);
  const npu_completion completion = driver.wait(number);
  EXPECT_TRUE(ends_with(completion, NPU_STATUS_OK));
  EXPECT_GE(completion.compute_ns, 2'000'000U);
}

TEST_F(Rings, AHighPriorityCommandPreemptsAFloodAtTheNextTile) {
  for (uint32_t ring = 1; ring <= 8; ++ring) {
    driver.submit(driver.nop(kEndless, NPU_PRIORITY_LOW), ring);
  }
  for (int round = 0; round < 10; ++round) {
    worker->step();
    const uint32_t number = driver.submit(driver.nop(0, NPU_PRIORITY_HIGH));
    worker->step();
    EXPECT_TRUE(driver.completed(number));
  }
  EXPECT_EQ(work.worker.heartbeat, 20U);
}

TEST_F(Rings, LowPriorityCompletesUnderAHighPriorityFlood) {
  driver.submit(driver.nop(kEndless, NPU_PRIORITY_HIGH), 1);
  EXPECT_TRUE(ends_with(driver.execute(driver.nop(200, NPU_PRIORITY_LOW)), NPU_STATUS_OK));
}

TEST_F(Rings, ATimeoutCountsExecutionTimeAlone) {
  npu_command endless = driver.nop(kEndless);
  endless.timeout_us = 2'000;
  const npu_completion stopped = driver.execute(endless);
  EXPECT_TRUE(ends_with(stopped, NPU_STATUS_TIMEOUT, "2000 us"));
  EXPECT_GE(stopped.compute_ns, 2'000'000U);

  make_copy(1 << 20);
  copy.timeout_us = 200'000;
  const uint32_t number = driver.submit(copy);
  worker->step();
  ::usleep(copy.timeout_us);
  const npu_completion delayed = driver.wait(number);
  EXPECT_TRUE(ends_with(delayed, NPU_STATUS_OK));
  EXPECT_GE(delayed.elapsed_ns, 200'000'000U);
}

TEST_F(Rings, AnAbortEndsARunningAPreemptedAndAWaitingCommand) {
  driver.submit(driver.nop(kEndless, NPU_PRIORITY_LOW), 0);
  worker->step();
  driver.submit(driver.nop(kEndless, NPU_PRIORITY_HIGH), 1);
  driver.submit(driver.nop(kEndless, NPU_PRIORITY_LOW), 2);
  worker->step();
  work.rings[0].commands[0].abort = NPU_STATUS_CANCELLED;
  work.rings[1].commands[0].abort = NPU_STATUS_DEPENDENCY_FAILED;
  work.rings[2].commands[0].abort = UINT32_MAX;
  worker->step();
  EXPECT_EQ(interrupts, 3);
  EXPECT_TRUE(ends_with(driver.wait(0, 0), NPU_STATUS_CANCELLED));
  EXPECT_TRUE(ends_with(driver.wait(0, 1), NPU_STATUS_DEPENDENCY_FAILED));
  EXPECT_TRUE(ends_with(driver.wait(0, 2), NPU_STATUS_CANCELLED, "before it began"));
  EXPECT_TRUE(ends_with(driver.execute(driver.nop()), NPU_STATUS_OK));
}

TEST_F(Rings, OnlyTheRingThatHangsIsActive) {
  driver.submit(driver.nop(kEndless, NPU_PRIORITY_LOW), 1);
  worker->step();
  npu_command hang = driver.nop();
  hang.flags = NPU_COMMAND_INJECT_HANG;
  asleep = [&] {
    EXPECT_EQ(work.rings[0].activity, uint32_t{NPU_ACTIVITY_RUNNING});
    EXPECT_EQ(work.rings[1].activity, uint32_t{NPU_ACTIVITY_NONE});
    fail(Code::Internal, "woken by the test");
  };
  EXPECT_TRUE(ends_with(driver.execute(hang), NPU_STATUS_BAD_ARGUMENTS, "woken by the test"));
}

TEST_F(Rings, ACopyMovesAnyRangeAndNothingBesideIt) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 40; ++trial) {
    const auto pages = [&] { return random() % 2 == 0 ? Pages::Scattered : Pages::Contiguous; };
    const Data contents = random_bytes(1 + random() % 20'000, trial);
    source = driver.map(contents, NPU_RANGE_READ, pages(), random() % 4096);
    Data expected(contents.size() + 2, std::byte{0xaa});
    const npu_range around = driver.map(expected, NPU_RANGE_WRITE, pages(), random() % 4096);
    destination = {around.address + 1, contents.size(), NPU_RANGE_WRITE};
    ASSERT_TRUE(ends_with(driver.execute(driver.command(NPU_OPCODE_COPY, {source, destination})),
                          NPU_STATUS_OK));
    std::ranges::copy(contents, expected.begin() + 1);
    ASSERT_EQ(driver.read(around), expected);
    ASSERT_EQ(work.rings[0].writing, trial + 1U);
  }
}

TEST_F(Rings, ALargeCopyYields) {
  make_copy(1 << 20);
  const uint32_t number = driver.submit(copy, 1);
  worker->step();
  driver.execute(driver.nop(0, NPU_PRIORITY_HIGH));
  EXPECT_FALSE(driver.completed(number, 1));
  EXPECT_GT(driver.wait(number, 1).transfer_ns, 0U);
  EXPECT_EQ(driver.read(destination), driver.read(source));
}

TEST_F(Rings, EachBadTranslationIsAFaultAtItsAddress) {
  make_copy(3 * NPU_PAGE_SIZE);
  const uint64_t address = destination.address + NPU_PAGE_SIZE;
  const uint64_t good = driver.entry(address);
  const auto faults = [&](uint64_t entry, const char* reason) {
    driver.entry(address) = entry;
    const npu_completion completion = driver.execute(copy);
    EXPECT_EQ(completion.fault_address, address);
    return ends_with(completion, NPU_STATUS_FAULT, reason);
  };
  const uint64_t flags = NPU_PTE_VALID | NPU_PTE_WRITABLE;
  // The device has used the entry before, and must not have kept it.
  EXPECT_TRUE(ends_with(driver.execute(copy), NPU_STATUS_OK));
  EXPECT_TRUE(faults(good & ~NPU_PTE_VALID, "not mapped"));
  EXPECT_TRUE(faults(good & ~NPU_PTE_WRITABLE, "read-only"));
  EXPECT_TRUE(faults((kRamAddress - NPU_PAGE_SIZE) | flags, "outside system memory"));
  EXPECT_TRUE(faults((kRamAddress + kRamBytes) | flags, "outside system memory"));
  EXPECT_TRUE(faults(UINT64_MAX, "outside system memory"));
  driver.entry(address) = good;

  for (const uint64_t root : {uint64_t{0}, kRamAddress + 8, kRamAddress + kRamBytes}) {
    npu_command command = copy;
    command.page_table = root;
    EXPECT_TRUE(ends_with(driver.execute(command), NPU_STATUS_FAULT, "page table"));
  }
  copy.payload |= uint64_t{1} << NPU_ADDRESS_BITS;
  EXPECT_TRUE(ends_with(driver.execute(copy), NPU_STATUS_FAULT, "past the address space"));
}

TEST_F(Rings, ARunOfPagesStopsAtTheEndOfRam) {
  make_copy(2 * NPU_PAGE_SIZE);
  const uint64_t last_page = kRamAddress + kRamBytes - NPU_PAGE_SIZE;
  driver.entry(source.address) = last_page | NPU_PTE_VALID;
  driver.entry(source.address + NPU_PAGE_SIZE) = (last_page + NPU_PAGE_SIZE) | NPU_PTE_VALID;
  EXPECT_TRUE(ends_with(driver.execute(copy), NPU_STATUS_FAULT, "outside system memory"));
}

// A driver that damages its commands, slots, payloads and page tables, also while they are in use.
class Garbage : public MockDevice {
 public:
  uint64_t wild_value(uint64_t old) {
    const uint64_t page = kRamAddress + random() % driver.used_ram().size();
    const std::array<uint64_t, 8> values{random(),
                                         random() % 300,
                                         old ^ (uint64_t{1} << random() % 64),
                                         -(random() % 9000),
                                         page | NPU_PTE_VALID | NPU_PTE_WRITABLE,
                                         (kRamAddress + kRamBytes) | 3,
                                         old + 4096,
                                         0};
    return values[random() % values.size()];
  }
  void damage(void* memory, size_t bytes) {
    const size_t width = random() % 2 == 0 ? 4 : 8;
    std::byte* field = static_cast<std::byte*>(memory) + random() % (bytes / width) * width;
    uint64_t value = 0;
    std::memcpy(&value, field, width);
    value = wild_value(value);
    std::memcpy(field, &value, width);
  }
  // Only words that are in use: most of a table or a payload's page is zero.
  void damage_ram() {
    const auto* words = reinterpret_cast<const uint64_t*>(ram.data());
    const size_t page = random() % (driver.used_ram().size() / NPU_PAGE_SIZE);
    for (int attempt = 0; attempt < 200; ++attempt) {
      const size_t word = page * 512 + random() % 512;
      if (words[word] != 0) return damage(&ram[word * 8], 8);
    }
  }

  std::mt19937_64 random{3};
};

TEST_F(Garbage, EveryCommandCompletesAndNothingOutsideRamIsTouched) {
  asleep = [] { fail(Code::Internal, "woken by the test"); };
  const npu_program_slot slot = driver.load(0, inverting_program({2, 50, 50}), target);
  const std::vector ranges{driver.map(random_bytes(5000), NPU_RANGE_READ, Pages::Contiguous),
                           driver.map(Data(5000), NPU_RANGE_WRITE),
                           driver.map(Data(64), NPU_RANGE_WRITE)};
  const RangeBinding input{{kUInt8}, 0};
  const RangeBinding output{{kUInt8}, 1};
  const std::array commands{driver.nop(), driver.command(NPU_OPCODE_COPY, {ranges[0], ranges[1]}),
                            driver.prepare(0),
                            driver.run(0, ranges, {{&input, 1}, {&output, 1}, 2})};
  const Data sound(driver.used_ram().begin(), driver.used_ram().end());

  std::array<int, NPU_STATUS_COUNT> statuses{};
  for (uint32_t round = 0; round < 3'000; ++round) {
    std::memcpy(ram.data(), sound.data(), sound.size());
    work.programs[0] = slot;
    work.programs[0].id += round / 4;
    for (uint32_t ring = 0; ring < 4; ++ring) {
      npu_command command = commands[std::min<size_t>(random() % 6, 3)];
      if (random() % 2 == 0) damage(&command, sizeof command);
      command.busy_us %= 200;
      driver.submit(command, ring);
    }
    for (int step = 0; step < 4; ++step) {
      damage_ram();
      if (random() % 8 == 0) damage(&work.programs[0], sizeof slot);
      damage(&work.ping, offsetof(npu_work, rings_in_use) - offsetof(npu_work, ping));
      worker->step();
    }
    for (uint32_t ring = 0; ring < 4; ++ring) ++statuses.at(driver.wait(round, ring).status);
  }
  for (const int reached : {NPU_STATUS_OK, NPU_STATUS_FAULT, NPU_STATUS_BAD_PROGRAM,
                            NPU_STATUS_BAD_ARGUMENTS, NPU_STATUS_NO_MEMORY}) {
    EXPECT_GT(statuses[reached], 0) << "status " << reached;
  }
}

TEST_F(Garbage, RandomSharedMemoryLeavesTheWorkerAnswering) {
  asleep = [] { fail(Code::Internal, "woken by the test"); };
  const Data noise = random_bytes(2 * sizeof work);
  for (uint32_t round = 0; round < 30; ++round) {
    std::array<uint32_t, NPU_RING_COUNT> completed{};
    for (int ring = 0; ring < NPU_RING_COUNT; ++ring) completed[ring] = work.rings[ring].completed;
    std::memcpy(&work, &noise[random() % sizeof work], sizeof work);
    for (int ring = 0; ring < NPU_RING_COUNT; ++ring) {
      work.rings[ring].completed = completed[ring];
      if (random() % 2 == 0) work.rings[ring].submitted = completed[ring] + random() % 40;
      for (npu_command& command : work.rings[ring].commands) command.abort &= random() % 2;
    }
    while (worker->step()) {
    }
    EXPECT_EQ(work.worker.pong, work.ping);
  }
  EXPECT_GT(interrupts, 1'000);
}

}  // namespace
}  // namespace npu::test
