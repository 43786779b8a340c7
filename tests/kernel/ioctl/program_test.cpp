// SPDX-License-Identifier: MIT
// Loading and running programs, with good and bad images and arguments.
#include <cstring>
#include <limits>

#include "firmware/program/image.h"
#include "firmware/program/job_arguments.h"
#include "tests/kernel/ioctl/fixture.h"
#include "userspace/compiler/graph_builder.h"

namespace npu::test {
namespace {

constexpr int64_t kRows = 4;
constexpr int64_t kColumns = 50;
constexpr uint64_t kBytes = kRows * kColumns;
constexpr uint64_t kMemory = 1 << 20;

// Adds 1 to each byte and then doubles it, so that a tensor lies in scratch memory.
const Bytes& image() {
  static const Bytes bytes = [] {
    GraphBuilder graph;
    const Encoding encoding{kUInt8, {}};
    TensorId tensor = graph.add_input({.name = "in"}, {kRows, kColumns}, encoding);
    for (const auto& [factor, addend] : {std::pair(1, 1), std::pair(2, 0)}) {
      std::vector<uint8_t> table(256);
      for (int i = 0; i < 256; ++i) table[i] = static_cast<uint8_t>(i * factor + addend);
      const TensorId constant = graph.add_constant({256}, encoding, Bytes::of(table));
      tensor = graph.add(format::LookupT{}, {tensor, constant});
    }
    graph.add_output({.tensor = tensor, .name = "out"});
    return write_image(std::move(graph).finish());
  }();
  return bytes;
}

std::byte expected_from(std::byte input) {
  return static_cast<std::byte>((static_cast<int>(input) + 1) * 2);
}

class Programs : public IoctlTest {
 protected:
  int load_error() const { return error(DRM_IOCTL_NPU_PROGRAM_LOAD, request); }
  drm_npu_program_load load() const {
    return call(client.fd(), DRM_IOCTL_NPU_PROGRAM_LOAD, request);
  }
  int unload_error(uint32_t program) const {
    return error(DRM_IOCTL_NPU_PROGRAM_UNLOAD, drm_npu_program_unload{program});
  }

  void expect_load_refusal(int expected) const {
    EXPECT_EQ(load_error(), expected);
    EXPECT_EQ(client.usage().programs, 0U);
    EXPECT_EQ(client.usage().device_memory, 0U);
  }

  Job job(uint32_t program) const {
    std::vector<std::byte> space(job_arguments_capacity(2));
    const auto encoded = encode_job_arguments({{&input_binding, 1}, {&output_binding, 1}}, space);
    return {.fields = {.type = DRM_NPU_JOB_RUN, .program = program},
            .ranges = {input.read(), output.write()},
            .arguments = {encoded.begin(), encoded.end()}};
  }

  void expect_output() const {
    for (size_t i = 0; i < kBytes; ++i)
      ASSERT_EQ(output.bytes()[i], expected_from(input.bytes()[i])) << i;
    EXPECT_TRUE(is_zero(output.bytes().subspan(kBytes)));
  }

  void expect_bad_arguments(const Job& bad) const {
    const uint64_t sequence = queue.submit(bad);
    EXPECT_EQ(queue.status(sequence), DRM_NPU_STATUS_BAD_ARGUMENTS);
    EXPECT_NE(queue.message(sequence), "");
    EXPECT_TRUE(is_zero(output.bytes()));
  }

  drm_npu_program_load request{address_of(image().view.data()), image().view.size(), kMemory,
                               queue.id};
  const Buffer input = client.filled_buffer(1);
  const Buffer output = client.create_buffer();
  RangeBinding input_binding{{kUInt8}, 0};
  RangeBinding output_binding{{kUInt8}, 1};
};

TEST_F(Programs, LoadAndRun) {
  const drm_npu_program_load loaded = load();
  EXPECT_EQ(queue.status(loaded.sequence), DRM_NPU_STATUS_OK) << queue.message(loaded.sequence);
  EXPECT_EQ(queue.run(job(loaded.program)), DRM_NPU_STATUS_OK);
  expect_output();
}

TEST_F(Programs, RunOnAnyQueueOfTheirClientAndNoOther) {
  const uint32_t program = load().program;
  EXPECT_EQ(client.create_queue().run(job(program)), DRM_NPU_STATUS_OK);
  expect_output();
  const Job foreign{{.type = DRM_NPU_JOB_RUN, .program = program}};
  EXPECT_EQ(Client().create_queue().submit_error(foreign), ENOENT);
}

TEST_F(Programs, TheImageAndTheArgumentsAreCopiedDuringTheCall) {
  const Gate gate;
  queue.submit(Job::nop().after_file(gate.sync_file()));
  std::vector<std::byte> copy(image().view.begin(), image().view.end());
  request.image = address_of(copy.data());
  const uint32_t program = load().program;
  const Job run = job(program);
  std::vector<std::byte> arguments = run.arguments;
  drm_npu_job described = run.describe();
  described.arguments = address_of(arguments.data());
  call(client.fd(), DRM_IOCTL_NPU_SUBMIT,
       drm_npu_submit{queue.id, 0, {address_of(&described), 1, sizeof described}});
  fill(copy, 2);
  fill(arguments, 3);
  gate.open();
  EXPECT_EQ(queue.status(3), DRM_NPU_STATUS_OK);
  expect_output();
}

TEST_F(Programs, AreChargedUntilTheirLastJobEnds) {
  const uint32_t program = load().program;
  const Gate gate;
  const uint64_t run = queue.submit(job(program).after_file(gate.sync_file()));
  EXPECT_EQ(unload_error(program), 0);
  EXPECT_EQ(queue.submit_error(job(program)), ENOENT);
  EXPECT_EQ(client.usage().device_memory, request.image_size + kMemory);
  gate.open();
  EXPECT_EQ(queue.status(run), DRM_NPU_STATUS_OK);
  expect_output();
  EXPECT_EQ(client.usage().device_memory, 0U);
}

TEST_F(Programs, ArePreparedAgainAfterAReset) {
  const uint32_t program = load().program;
  queue.wait(1);
  inject("reset");
  EXPECT_EQ(queue.run(job(program)), DRM_NPU_STATUS_OK);
  expect_output();
}

TEST_F(Programs, AreLimitedInNumber) {
  request.image_size = request.memory_size = 1;
  for (uint32_t i = 0; i < limits.programs; ++i) queue.wait(load().sequence);
  EXPECT_EQ(load_error(), ENOSPC);
}

TEST_F(Programs, AreLimitedInDeviceMemory) {
  request.memory_size = limits.device_memory - request.image_size + 1;
  expect_load_refusal(ENOMEM);
  --request.memory_size;
  const drm_npu_program_load largest = load();
  request.memory_size = 0;
  EXPECT_EQ(load_error(), ENOMEM);
  queue.wait(largest.sequence);
  EXPECT_EQ(unload_error(largest.program), 0);
  EXPECT_EQ(load_error(), 0);
}

#define NPU_LOAD_REFUSES(name, expected, ...) \
  TEST_F(Programs, LoadRefuses##name) {       \
    __VA_ARGS__;                              \
    expect_load_refusal(expected);            \
  }

NPU_LOAD_REFUSES(Flags, EINVAL, request.flags = 1)
NPU_LOAD_REFUSES(AnEmptyImage, EINVAL, request.image_size = 0)
NPU_LOAD_REFUSES(AnImageAboveTheLimit, E2BIG, request.image_size = limits.image_size + 1)
NPU_LOAD_REFUSES(AnImageSizeThatWraps, E2BIG, request.image_size = UINT64_MAX)
NPU_LOAD_REFUSES(AMemorySizeThatWraps, ENOMEM, request.memory_size = UINT64_MAX)
NPU_LOAD_REFUSES(ABadPointer, EFAULT, request.image = kBadPointer)
NPU_LOAD_REFUSES(AnImageThatIsCutOff, EFAULT, const Cliff cliff;
                 request.image = address_of(cliff.before(8)))
NPU_LOAD_REFUSES(AnUnknownQueue, ENOENT, request.queue = kUnknownId)
NPU_LOAD_REFUSES(AFailedQueue, ECANCELED, queue.run(Job::endless().with_timeout(1000)))

TEST_F(Programs, UnloadRefusesIdsThatNameNothing) {
  const uint32_t unloaded = load().program;
  ASSERT_EQ(unload_error(unloaded), 0);
  for (const uint32_t id : {0U, unloaded, kUnknownId}) EXPECT_EQ(unload_error(id), ENOENT) << id;
}

TEST_F(Programs, UnloadRefusesPadding) {
  EXPECT_EQ(error(DRM_IOCTL_NPU_PROGRAM_UNLOAD, drm_npu_program_unload{load().program, 1}), EINVAL);
}

TEST_F(Programs, TheFirmwareRefusesATruncatedImageAndSaysWhy) {
  const uint64_t whole = request.image_size;
  for (const uint64_t size : {uint64_t{1}, uint64_t{16}, whole / 2, whole - 1}) {
    request.image_size = size;
    const drm_npu_program_load loaded = load();
    EXPECT_EQ(queue.status(loaded.sequence), DRM_NPU_STATUS_BAD_PROGRAM) << size;
    EXPECT_NE(queue.message(loaded.sequence), "");
    EXPECT_EQ(queue.run(job(loaded.program)), DRM_NPU_STATUS_BAD_PROGRAM);
  }
  EXPECT_TRUE(is_zero(output.bytes()));
}

TEST_F(Programs, TheFirmwareRefusesToPassTheReservation) {
  request.memory_size = 1;
  EXPECT_EQ(queue.status(load().sequence), DRM_NPU_STATUS_NO_MEMORY);
}

TEST_F(Programs, SubmitRefusesArgumentsThatAreTooLargeOrUnreadable) {
  Job run = job(load().program);
  drm_npu_job described = run.describe();
  described.arguments = kBadPointer;
  const drm_npu_submit submit{queue.id, 0, {address_of(&described), 1, sizeof described}};
  EXPECT_EQ(error(DRM_IOCTL_NPU_SUBMIT, submit), EFAULT);
  run.arguments.resize(limits.arguments_size + 1);
  EXPECT_EQ(queue.submit_error(run), E2BIG);
  run.arguments.pop_back();
  EXPECT_EQ(queue.run(run), DRM_NPU_STATUS_OK);
}

TEST_F(Programs, TheFirmwareRefusesArgumentsThatAreCutOff) {
  Job run = job(load().program);
  for (const size_t size : {run.arguments.size() / 2, size_t{3}, size_t{0}}) {
    run.arguments.resize(size);
    expect_bad_arguments(run);
  }
}

TEST_F(Programs, TheFirmwareKeepsATensorInsideItsRange) {
  Job run = job(load().program);
  run.ranges[1].size = kBytes - 1;
  expect_bad_arguments(run);
  run.ranges = {{input.handle, DRM_NPU_RANGE_READ, 0, kBytes - 1}, output.write()};
  expect_bad_arguments(run);
}

TEST_F(Programs, TheFirmwareHonoursTheAccessOfARange) {
  Job run = job(load().program);
  run.ranges[1] = output.read();
  expect_bad_arguments(run);
}

TEST_F(Programs, TheFirmwareRefusesWildStridesRangesAndTypes) {
  const uint32_t program = load().program;
  for (const int64_t stride : {-kColumns, kColumns - 1, int64_t{kPage}, int64_t{1} << 32,
                               std::numeric_limits<int64_t>::max()}) {
    output_binding.format.layout.strides[0] = stride;
    expect_bad_arguments(job(program));
  }
  for (const uint16_t range : {uint16_t{2}, uint16_t{255}, kNoRange}) {
    output_binding = {{kUInt8}, range};
    expect_bad_arguments(job(program));
  }
  output_binding = {{kInt64}, 1};
  expect_bad_arguments(job(program));
}

TEST_F(Programs, PaddingInAnOutputNeverShowsTheDevicesMemory) {
  constexpr size_t kPitch = 64;
  const uint32_t program = load().program;
  // An earlier job leaves data in whatever the device stages transfers in.
  const Buffer secret = client.filled_buffer(9, 16 * kPage);
  queue.run(Job::copy(secret.read(), client.create_buffer(secret.size).write()));
  queue.run(job(program));
  std::memset(output.mapping.data(), 0, output.size);

  output_binding.format.layout.strides[0] = kPitch;
  ASSERT_EQ(queue.run(job(program)), DRM_NPU_STATUS_OK);
  for (size_t row = 0; row < kRows; ++row) {
    EXPECT_EQ(output.bytes()[row * kPitch], expected_from(input.bytes()[row * kColumns]));
    EXPECT_TRUE(is_zero(output.bytes().subspan(row * kPitch + kColumns, kPitch - kColumns))) << row;
  }
}

}  // namespace
}  // namespace npu::test
