// SPDX-License-Identifier: MIT
#include <cstring>

#include "tests/firmware/control/mock_device.h"
#include "tests/support/errors.h"

namespace npu::test {
namespace {

using Pages = MockDriver::Pages;

constexpr int64_t kLargeBytes = 512 << 10;

Data inverted(Data bytes) {
  for (std::byte& byte : bytes) byte = ~byte;
  return bytes;
}

// Jobs of one input and one output on the program in slot 0.
class Programs : public MockDevice {
 public:
  void bind(const Data& contents, size_t output_bytes, Pages pages = Pages::Scattered,
            uint64_t offset = 0) {
    ranges = {driver.map(contents, NPU_RANGE_READ, pages, offset),
              driver.map(Data(output_bytes), NPU_RANGE_WRITE, pages, offset)};
  }
  npu_program_slot& load_inverter(int64_t bytes, int layers = 1) {
    bind(random_bytes(bytes), bytes);
    return driver.load(0, inverting_program({bytes}, layers), target);
  }
  void load_stateful() {
    driver.load(0, stateful_program(), target);
    input.format = output.format = {kFloat32};
    bind(Data(64, std::byte{0x3f}), 16);
  }
  npu_command job(uint32_t flags = 0) {
    npu_command command = driver.run(0, ranges, arguments);
    command.flags = flags;
    return command;
  }
  Data result(uint32_t flags = 0) {
    EXPECT_TRUE(ends_with(driver.execute(job(flags)), NPU_STATUS_OK));
    return driver.read(ranges[1]);
  }
  testing::AssertionResult refused(std::string_view reason) {
    return ends_with(driver.execute(job()), NPU_STATUS_BAD_ARGUMENTS, reason);
  }

  std::vector<npu_range> ranges;
  RangeBinding input{{kUInt8}, 0};
  RangeBinding output{{kUInt8}, 1};
  JobArguments arguments{{&input, 1}, {&output, 1}};
};

// An NV12 frame of 6x4 whose luma passes unchanged into a grey input of the same size.
constexpr Picture kGreyFrame{.pixel_format = PixelFormat::Nv12,
                             .offsets = {0, 24},
                             .pitches = {6, 6},
                             .full_range = true,
                             .across = {.frame = 6, .crop = 6, .window = 6, .axis = 1},
                             .down = {.frame = 4, .crop = 4, .window = 4, .axis = 0}};

TEST_F(Programs, CheckAllThatAJobSaysAboutAFrame) {
  driver.load(0, inverting_program({4, 6}), target);
  const Data luma = random_bytes(24);
  Data frame = luma;
  frame.resize(36, std::byte{128});
  bind(frame, 24);
  const auto refuses = [&](std::string_view reason, void (*damage)(Picture&)) {
    damage(input.picture.emplace(kGreyFrame));
    EXPECT_TRUE(refused(reason));
  };
  refuses("needs 37 bytes", [](Picture& bad) { bad.offsets[1] = 25; });
  refuses("needs 39 bytes", [](Picture& bad) { bad.pitches[0] = 11; });
  refuses("limit", [](Picture& bad) { bad.offsets[0] = UINT64_MAX; });
  refuses("limit", [](Picture& bad) { bad.pitches[1] = UINT64_MAX; });
  refuses("pitch of 5", [](Picture& bad) { bad.pitches[0] = 5; });
  refuses("limit", [](Picture& bad) { bad.across.frame = 65536; });
  refuses("crop", [](Picture& bad) { bad.across.crop_start = UINT32_MAX; });
  refuses("crop", [](Picture& bad) { bad.down.crop = 0; });
  refuses("window", [](Picture& bad) { bad.down.window_start = UINT32_MAX; });
  refuses("window", [](Picture& bad) { bad.across.window = 0; });
  refuses("no axis 2", [](Picture& bad) { bad.across.axis = 2; });
  refuses("different axes", [](Picture& bad) { bad.down.axis = 1; });
  refuses("different axes", [](Picture& bad) { bad.channel_axis = 2; });
  refuses("pixel format", [](Picture& bad) { std::memset(&bad.pixel_format, 6, 1); });
  refuses("scaling", [](Picture& bad) { std::memset(&bad.scaling, 3, 1); });
  refuses("deviation", [](Picture& bad) { bad.scaling = PixelScaling::Normalized; });

  input.picture = kGreyFrame;
  EXPECT_EQ(result(), inverted(luma));
  input.picture.reset();
  bind(inverted(luma), 24);
  EXPECT_EQ(result(), luma);
}

TEST_F(Programs, GiveTheSameBytesWhereverTheirRangesLie) {
  for (const int64_t bytes : {1, 5000, 100'000}) {
    load_inverter(bytes);
    const Data contents = random_bytes(bytes, bytes);
    for (const Pages pages : {Pages::Contiguous, Pages::Scattered}) {
      for (const uint64_t offset : {0, 4095}) {
        bind(contents, bytes, pages, offset);
        EXPECT_EQ(result(), inverted(contents));
      }
    }
  }
}

TEST_F(Programs, RunOnSeveralThreads) {
  target.threads = 2;
  load_inverter(kLargeBytes, 5);
  EXPECT_EQ(result(), inverted(driver.read(ranges[0])));
}

TEST_F(Programs, ConvertToTheBindingsLayout) {
  driver.load(0, inverting_program({2, 3}), target);
  const auto data = [](std::initializer_list<uint8_t> values) {
    const auto bytes = std::as_bytes(std::span(values));
    return Data(bytes.begin(), bytes.end());
  };
  bind(data({0, 1, 2, 3, 4, 5}), 6);
  output.format.layout.order = {1, 0};
  EXPECT_EQ(result(), data({255, 252, 254, 251, 253, 250}));
}

TEST_F(Programs, NeedNoRangeForAnEmptyTensor) {
  driver.load(0, inverting_program({0}), target);
  input.range = output.range = kNoRange;
  EXPECT_TRUE(ends_with(driver.execute(job()), NPU_STATUS_OK));
}

TEST_F(Programs, ReportATimeForEachOperation) {
  load_inverter(10'000, 3);
  ranges.push_back(driver.map(Data(32), NPU_RANGE_WRITE, Pages::Scattered, 4090));
  arguments.profile_range = 2;
  const npu_completion completion = driver.execute(job());
  std::array<uint64_t, 4> times{};
  std::memcpy(times.data(), driver.read(ranges[2]).data(), sizeof times);
  EXPECT_GT(std::min({times[0], times[1], times[2]}), 0U);
  EXPECT_LE(times[0] + times[1] + times[2], completion.compute_ns);
  EXPECT_EQ(times[3], 0U);
  ranges[2].size = 23;
  EXPECT_TRUE(refused("'profile' needs 24 bytes"));
}

TEST_F(Programs, RefuseEachBadBindingAndWriteNothing) {
  load_inverter(100);
  const auto with = [&](auto& field, auto value, std::string_view reason) {
    const auto sound = std::exchange(field, value);
    const testing::AssertionResult outcome = refused(reason);
    field = sound;
    return outcome;
  };
  EXPECT_TRUE(with(ranges[0].size, 99, "'pixels' needs 100 bytes, and its range has 99"));
  EXPECT_TRUE(with(ranges[0].flags, NPU_RANGE_WRITE, "'pixels' is not readable"));
  EXPECT_TRUE(with(ranges[1].flags, NPU_RANGE_READ, "'inverted' is not writable"));
  EXPECT_TRUE(with(output.range, 2, "range 2"));
  EXPECT_TRUE(with(output.format.type, kInt64, "int64"));
  EXPECT_TRUE(with(input.format.layout.strides[0], INT64_MAX, ""));
  EXPECT_TRUE(with(arguments.outputs, std::span<const RangeBinding>(), "0 outputs"));
  EXPECT_TRUE(ends_with(driver.execute(driver.command(NPU_OPCODE_RUN, ranges, random_bytes(64))),
                        NPU_STATUS_BAD_ARGUMENTS, "damaged"));
  EXPECT_EQ(work.rings[0].writing, 0U);
  EXPECT_EQ(result(), inverted(driver.read(ranges[0])));
}

TEST_F(Programs, FailAJobWhoseDataIsBad) {
  driver.load(0, indexing_program(), target);
  input.format = {kInt32};
  bind({std::byte{4}, {}, {}, {}}, 1);
  EXPECT_TRUE(ends_with(driver.execute(job()), NPU_STATUS_FAILED));
  bind({std::byte{3}, {}, {}, {}}, 1);
  EXPECT_EQ(result(), Data{std::byte{7}});
}

TEST_F(Programs, AreRefusedIfDamagedOrPastTheirReservation) {
  npu_program_slot& slot = load_inverter(100);
  const npu_program_slot sound = slot;
  --slot.memory_size;
  EXPECT_TRUE(ends_with(driver.execute(driver.prepare(0)), NPU_STATUS_NO_MEMORY, "reserved"));
  slot = sound;
  slot.image_size = NPU_MAX_IMAGE_SIZE + 1;
  EXPECT_TRUE(ends_with(driver.execute(driver.prepare(0)), NPU_STATUS_BAD_PROGRAM, "limit"));
  for (const uint64_t position : {0ULL, sound.image_size / 3, sound.image_size - 1}) {
    Data image = driver.read({sound.image, sound.image_size});
    image[position] ^= std::byte{1};
    slot = sound;
    slot.image = driver.map(image, NPU_RANGE_READ).address;
    EXPECT_TRUE(ends_with(driver.execute(driver.prepare(0)), NPU_STATUS_BAD_PROGRAM));
    EXPECT_TRUE(ends_with(driver.execute(job()), NPU_STATUS_BAD_PROGRAM));
  }
}

TEST_F(Programs, NoLongerDependOnTheirImageOncePrepared) {
  const npu_program_slot& slot = load_inverter(100);
  ASSERT_TRUE(ends_with(driver.execute(driver.prepare(0)), NPU_STATUS_OK));
  driver.entry(slot.image) = 0;
  EXPECT_EQ(result(), inverted(driver.read(ranges[0])));
}

TEST_F(Programs, ShareDeviceMemoryAndGiveItBackWhenUnloaded) {
  const Program program = inverting_program({kLargeBytes});
  device.memory_bytes = driver.load(0, program, target).memory_size * 3 / 2;
  reset();
  driver.load(1, program, target);
  EXPECT_TRUE(ends_with(driver.execute(driver.prepare(0)), NPU_STATUS_OK));
  EXPECT_TRUE(ends_with(driver.execute(driver.prepare(1)), NPU_STATUS_NO_MEMORY, "are free"));
  driver.unload(0);
  EXPECT_TRUE(ends_with(driver.execute(driver.prepare(1)), NPU_STATUS_OK));
}

TEST_F(Programs, TakeStagingMemoryFromIdleOnesAndNeverPassItsLimit) {
  device.memory_bytes = 3 * kLargeBytes;
  reset();
  driver.load(0, inverting_program({2, 8}), target);
  driver.load(1, inverting_program({2, 8}), target);
  bind(random_bytes(2 * kLargeBytes), 16);
  input.format.layout.strides[0] = kLargeBytes / 2;
  npu_command command = job();
  for (const uint32_t slot : {0, 1, 0}) {
    command.program = slot;
    EXPECT_TRUE(ends_with(driver.execute(command), NPU_STATUS_OK));
  }
  input.format.layout.strides[0] = kLargeBytes;
  EXPECT_TRUE(ends_with(driver.execute(job()), NPU_STATUS_NO_MEMORY, "--memory"));
}

TEST_F(Programs, OutliveAnUnloadUntilTheirJobEnds) {
  load_inverter(kLargeBytes, 5);
  driver.execute(driver.prepare(0));
  const uint32_t number = driver.submit(job());
  worker->step();
  driver.unload(0);
  EXPECT_TRUE(ends_with(driver.wait(number), NPU_STATUS_OK));
  EXPECT_EQ(driver.read(ranges[1]), inverted(driver.read(ranges[0])));
  EXPECT_TRUE(refused("slot 0 is empty"));
}

TEST_F(Programs, RunOneJobAtATimeWhateverTheRingsAndPriorities) {
  load_inverter(kLargeBytes, 5);
  const std::vector<npu_range> first = ranges;
  driver.submit(job(), 0);
  worker->step();
  worker->step();
  bind(random_bytes(kLargeBytes, 9), kLargeBytes);
  npu_command urgent = job();
  urgent.priority = NPU_PRIORITY_HIGH;
  EXPECT_TRUE(ends_with(driver.wait(driver.submit(urgent, 1), 1), NPU_STATUS_OK));
  EXPECT_TRUE(driver.completed(0, 0));
  EXPECT_EQ(driver.read(first[1]), inverted(driver.read(first[0])));
  EXPECT_EQ(driver.read(ranges[1]), inverted(driver.read(ranges[0])));
}

TEST_F(Programs, MarkTheRingBeforeTheyFirstWrite) {
  load_inverter(kLargeBytes, 5);
  for (const Pages pages : {Pages::Scattered, Pages::Contiguous}) {
    bind(Data(kLargeBytes), kLargeBytes, pages);
    const uint32_t number = driver.submit(job());
    int unmarked_steps = 0;
    for (worker->step(); work.rings[0].writing != number + 1; worker->step()) {
      ASSERT_FALSE(driver.completed(number));
      ASSERT_EQ(driver.read(ranges[1]), Data(kLargeBytes));
      ++unmarked_steps;
    }
    EXPECT_EQ(unmarked_steps > 0, pages == Pages::Scattered);
    driver.wait(number);
  }
}

TEST_F(Programs, WithoutStateRunAgainAfterAReset) {
  load_inverter(100);
  const Data before = result();
  reset();
  EXPECT_EQ(result(NPU_COMMAND_HAS_RUN), before);
}

TEST_F(Programs, ReportLostStateUntilAJobResetsIt) {
  load_stateful();
  const Data first = result();
  const Data second = result(NPU_COMMAND_HAS_RUN);
  EXPECT_NE(first, second);
  reset();
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(ends_with(driver.execute(job(NPU_COMMAND_HAS_RUN)), NPU_STATUS_STATE_LOST));
  }
  arguments.reset_state = true;
  EXPECT_EQ(result(NPU_COMMAND_HAS_RUN), first);
  arguments.reset_state = false;
  EXPECT_EQ(result(NPU_COMMAND_HAS_RUN), second);
}

TEST_F(Programs, LoseStateToAJobThatStopsMidwayButNotToARefusedOne) {
  load_stateful();
  output.format = {kInt64};
  EXPECT_TRUE(refused("int64"));
  output.format = {kFloat32};
  driver.entry(ranges[1].address) &= ~NPU_PTE_WRITABLE;
  EXPECT_TRUE(ends_with(driver.execute(job()), NPU_STATUS_FAULT));
  EXPECT_TRUE(ends_with(driver.execute(job()), NPU_STATUS_STATE_LOST));
}

TEST(JobArguments, SurviveEncodingUpToTheLargestJob) {
  std::vector<RangeBinding> bindings(NPU_MAX_RANGES - 1);
  const Data noise = random_bytes(bindings.size() * sizeof(RangeBinding));
  std::memcpy(static_cast<void*>(bindings.data()), noise.data(), noise.size());
  for (RangeBinding& binding : bindings) std::construct_at(&binding.picture);
  for (const size_t ports : {size_t{1}, size_t{2}, bindings.size()}) {
    const auto given = std::span<const RangeBinding>(bindings).first(ports);
    Data buffer(job_arguments_capacity(ports));
    const auto encoded =
        encode_job_arguments({given.first(ports / 2), given.subspan(ports / 2), 7, true}, buffer);
    EXPECT_LE(encoded.size(), size_t{NPU_MAX_ARGUMENTS_SIZE});

    std::vector<RangeBinding> storage(ports);
    const JobArguments decoded = decode_job_arguments(encoded, storage);
    EXPECT_TRUE(std::ranges::equal(decoded.inputs, given.first(ports / 2)));
    EXPECT_TRUE(std::ranges::equal(decoded.outputs, given.subspan(ports / 2)));
    EXPECT_EQ(decoded.profile_range, 7);
    EXPECT_TRUE(decoded.reset_state);

    EXPECT_TRUE(fails_with([&] { decode_job_arguments(encoded, std::span(storage).subspan(1)); },
                           Code::InvalidArgument, {"more inputs and outputs"}));
    for (const size_t size : {size_t{0}, size_t{3}, encoded.size() / 2}) {
      EXPECT_TRUE(fails_with([&] { decode_job_arguments(encoded.first(size), storage); },
                             Code::InvalidArgument, {"damaged"}));
    }
  }
}

}  // namespace
}  // namespace npu::test
