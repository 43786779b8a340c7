// SPDX-License-Identifier: MIT
// What a submit accepts and refuses, and what a job may reach.
#include <cstring>
#include <random>

#include "tests/kernel/ioctl/fixture.h"

namespace npu::test {
namespace {

// A valid submit of one copy, laid open so that a test can spoil one thing.
class Submit : public IoctlTest {
 protected:
  Submit() {
    job.ranges = array_of(ranges);
    job.syncs = array_of(syncs);
  }

  int submit_error() const { return error(DRM_IOCTL_NPU_SUBMIT, submit); }

  void expect_refusal(int expected) const {
    EXPECT_EQ(submit_error(), expected);
    EXPECT_EQ(queue.state().submitted, 0U);
    int sync_file = -1;
    EXPECT_NE(drmSyncobjExportSyncFile(client.fd(), done, &sync_file), 0)
        << "a fence was published";
  }

  void expect_copy() const {
    ASSERT_EQ(submit_error(), 0);
    EXPECT_EQ(queue.status(1), DRM_NPU_STATUS_OK);
    EXPECT_TRUE(holds(target.bytes(), 1));
  }

  const Buffer source = client.filled_buffer(1);
  const Buffer target = client.create_buffer();
  const uint32_t ready = client.create_syncobj(DRM_SYNCOBJ_CREATE_SIGNALED);
  const uint32_t done = client.create_syncobj();
  std::vector<drm_npu_range> ranges{source.read(), target.write()};
  std::vector<drm_npu_sync> syncs{{done, DRM_NPU_SYNC_SIGNAL}, {ready}};
  drm_npu_job job{.type = DRM_NPU_JOB_COPY};
  drm_npu_submit submit{queue.id, 0, {address_of(&job), 1, sizeof job}};
};

#define NPU_REFUSES(name, expected, ...) \
  TEST_F(Submit, Refuses##name) {        \
    __VA_ARGS__;                         \
    expect_refusal(expected);            \
  }

TEST_F(Submit, AcceptsTheUnspoiltRequest) {
  expect_copy();
}

NPU_REFUSES(Flags, EINVAL, submit.flags = 1)
NPU_REFUSES(NoJobs, EINVAL, submit.jobs.count = 0)
NPU_REFUSES(TooManyJobs, E2BIG, submit.jobs.count = limits.jobs_per_submit + 1)
NPU_REFUSES(AJobCountThatWraps, E2BIG, submit.jobs.count = 1U << 26)
NPU_REFUSES(AShortJobStride, EINVAL, submit.jobs.stride -= 8)
NPU_REFUSES(AJobStrideOfZero, EINVAL, submit.jobs.stride = 0)
NPU_REFUSES(AHugeJobStride, E2BIG, submit.jobs.stride = 4097)
NPU_REFUSES(ABadJobPointer, EFAULT, submit.jobs.pointer = kBadPointer)
NPU_REFUSES(AKernelAddress, EFAULT, submit.jobs.pointer = 0xffffffff81000000)

NPU_REFUSES(AnUnknownType, EINVAL, job.type = DRM_NPU_JOB_COPY + 1)
NPU_REFUSES(UnknownJobFlags, EINVAL, job.flags = DRM_NPU_JOB_NO_IMPLICIT_WAIT << 1)
NPU_REFUSES(ATimeoutAboveTheCap, EINVAL, job.timeout_us = limits.max_timeout_us + 1)
NPU_REFUSES(AProgramOnACopy, EINVAL, job.program = 1)
NPU_REFUSES(ArgumentsOnACopy, EINVAL, job.arguments = address_of(&job), job.arguments_size = 8)
NPU_REFUSES(BusyTimeOnACopy, EINVAL, job.busy_us = 1)
NPU_REFUSES(ProgramZero, ENOENT, job.type = DRM_NPU_JOB_RUN)
NPU_REFUSES(AnUnknownProgram, ENOENT, job.type = DRM_NPU_JOB_RUN, job.program = kUnknownId)

NPU_REFUSES(TooManyRanges, E2BIG, job.ranges.count = limits.ranges_per_job + 1)
NPU_REFUSES(ARangeCountThatWraps, E2BIG, job.ranges.count = UINT32_MAX)
NPU_REFUSES(AShortRangeStride, EINVAL, job.ranges.stride -= 8)
NPU_REFUSES(ABadRangePointer, EFAULT, job.ranges.pointer = kBadPointer)
NPU_REFUSES(BufferZero, ENOENT, ranges[1].handle = 0)
NPU_REFUSES(AnUnknownBuffer, ENOENT, ranges[1].handle = kUnknownId)
NPU_REFUSES(AClosedBuffer, ENOENT, client.close_buffer(target.handle))
NPU_REFUSES(ARangeWithoutAccess, EINVAL, job.type = DRM_NPU_JOB_NOP, ranges[1].flags = 0)
NPU_REFUSES(UnknownRangeFlags, EINVAL, ranges[1].flags |= DRM_NPU_RANGE_WRITE << 1)
NPU_REFUSES(EmptyRanges, EINVAL, ranges[0].size = ranges[1].size = 0)
NPU_REFUSES(ARangeOneBytePastTheEnd, EINVAL, ranges[1].offset = 1)
NPU_REFUSES(AnOffsetOf32Bits, EINVAL, ranges[1].offset = uint64_t{1} << 32)
NPU_REFUSES(AnOffsetThatWraps, EINVAL, ranges[1].offset = 0 - kPage)
NPU_REFUSES(ASizeOf32Bits, EINVAL, ranges[0].size = ranges[1].size = (uint64_t{1} << 32) + 1)
NPU_REFUSES(ASizeThatWraps, EINVAL, ranges[0].offset = ranges[1].offset = 2,
            ranges[0].size = ranges[1].size = UINT64_MAX)
NPU_REFUSES(AWriteToAReadOnlyBuffer, EACCES,
            ranges[1] = client.create_buffer(kPage, DRM_NPU_BO_READ_ONLY).write())
NPU_REFUSES(AnOutputThatOverlapsAnInput, EINVAL, ranges[0].size = 100,
            ranges[1] = {source.handle, DRM_NPU_RANGE_WRITE, 99, 100})
NPU_REFUSES(OutputsThatOverlap, EINVAL, job.type = DRM_NPU_JOB_NOP, ranges[0] = target.write())
NPU_REFUSES(ACopyWithOneRange, EINVAL, job.ranges.count = 1)
NPU_REFUSES(ACopyOfUnequalSizes, EINVAL, ranges[0].size -= 1)
NPU_REFUSES(ACopyFromAnUnreadableRange, EINVAL, ranges[0] = source.write())
NPU_REFUSES(ACopyToAnUnwritableRange, EINVAL, ranges[1] = target.read())

NPU_REFUSES(TooManySyncs, E2BIG, job.syncs.count = limits.syncs_per_job + 1)
NPU_REFUSES(AShortSyncStride, EINVAL, job.syncs.stride -= 8)
NPU_REFUSES(ABadSyncPointer, EFAULT, job.syncs.pointer = kBadPointer)
NPU_REFUSES(SyncobjZero, ENOENT, syncs[1].handle = 0)
NPU_REFUSES(AnUnknownSyncobjToWaitFor, ENOENT, syncs[1].handle = kUnknownId)
NPU_REFUSES(AnUnknownSyncobjToSignal, ENOENT, syncs[1] = {kUnknownId, DRM_NPU_SYNC_SIGNAL})
NPU_REFUSES(UnknownSyncFlags, EINVAL, syncs[1].flags = DRM_NPU_SYNC_FILE << 1)
NPU_REFUSES(SignallingASyncFile, EINVAL, syncs[1].flags = DRM_NPU_SYNC_FILE | DRM_NPU_SYNC_SIGNAL)
NPU_REFUSES(ASyncobjWithoutAFence, EINVAL, syncs[1].handle = client.create_syncobj())
NPU_REFUSES(APointThatWasNotSubmitted, EINVAL, syncs[1] = {client.create_syncobj(), 0, 5})
NPU_REFUSES(AJobThatWaitsForItself, EINVAL, syncs[1].handle = done)
NPU_REFUSES(ADescriptorThatIsNoSyncFile, EINVAL, syncs[1] = {STDOUT_FILENO, DRM_NPU_SYNC_FILE})
NPU_REFUSES(ASyncFileWithAPoint, EINVAL, const UniqueFd file = client.export_sync_file(ready);
            syncs[1] = {static_cast<uint32_t>(file.get()), DRM_NPU_SYNC_FILE, 1})

TEST_F(Submit, RefusesAllJobsIfTheLastIsBad) {
  const std::vector<drm_npu_job> jobs{job, job, {.type = UINT32_MAX}};
  submit.jobs = array_of(jobs);
  expect_refusal(EINVAL);
  EXPECT_EQ(queue.run(Job::nop()), DRM_NPU_STATUS_OK);
  EXPECT_TRUE(is_zero(target.bytes()));
}

TEST_F(Submit, RefusesArraysThatAreCutOff) {
  const Cliff cliff;
  for (drm_npu_array* array : {&submit.jobs, &job.ranges, &job.syncs}) {
    const uint64_t whole = array->pointer;
    const size_t size = array->count * array->stride - 1;
    std::memcpy(cliff.before(size), reinterpret_cast<const void*>(whole), size);
    array->pointer = address_of(cliff.before(size));
    expect_refusal(EFAULT);
    array->pointer = whole;
  }
}

TEST_F(Submit, AcceptsLongerElementsOnlyIfTheirTailIsZero) {
  struct Grown {
    drm_npu_range known;
    uint64_t added;
  };
  std::vector<Grown> grown{{source.read(), 0}, {target.write(), uint64_t{1} << 63}};
  job.ranges = array_of(grown);
  expect_refusal(E2BIG);
  grown[1].added = 0;
  expect_copy();
}

TEST_F(Submit, IgnoresTheOtherFieldsOfAnEmptyArray) {
  job.syncs = {kBadPointer, 0, UINT32_MAX};
  expect_copy();
}

TEST_F(Submit, EveryTypeAndFlagIsRunOrRefused) {
  for (uint32_t type = 0; type < 256; ++type) {
    job.type = type;
    EXPECT_EQ(submit_error(), type == DRM_NPU_JOB_RUN    ? ENOENT
                              : type <= DRM_NPU_JOB_COPY ? 0
                                                         : EINVAL);
  }
  job.type = DRM_NPU_JOB_COPY;
  for (int bit = 0; bit < 32; ++bit) {
    job.flags = 1U << bit;
    EXPECT_EQ(submit_error(), bit < 2 ? 0 : EINVAL) << bit;
  }
  for (uint64_t sequence = 1; sequence <= 4; ++sequence) {
    EXPECT_EQ(queue.status(sequence), DRM_NPU_STATUS_OK);
  }
}

using Jobs = IoctlTest;

TEST_F(Jobs, OfOneSubmitAreNumberedAndRunInOrder) {
  std::vector<Buffer> chain;
  chain.push_back(client.filled_buffer(2));
  std::vector<Job> jobs;
  for (uint32_t i = 0; i < limits.jobs_per_submit; ++i) {
    chain.push_back(client.create_buffer());
    jobs.push_back(Job::copy(chain[i].read(), chain[i + 1].write()));
  }
  EXPECT_EQ(queue.submit(Job::nop()), 1U);
  EXPECT_EQ(queue.submit_all(jobs), 2U);
  EXPECT_EQ(queue.status(1 + jobs.size()), DRM_NPU_STATUS_OK);
  EXPECT_TRUE(holds(chain.back().bytes(), 2));
}

TEST_F(Jobs, MayHaveTheMostRangesAndSyncs) {
  const Buffer buffer = client.create_buffer();
  Job job = Job::nop().with_timeout(limits.max_timeout_us);
  for (uint32_t i = 0; i < limits.ranges_per_job; ++i) {
    job.using_range({buffer.handle, DRM_NPU_RANGE_WRITE, i, 1});
  }
  for (uint32_t i = 0; i < limits.syncs_per_job; ++i) job.signalling(client.create_syncobj());
  EXPECT_EQ(queue.run(job), DRM_NPU_STATUS_OK);
}

TEST_F(Jobs, MayReadOneRangeTwice) {
  const Buffer buffer = client.create_buffer(kPage, DRM_NPU_BO_READ_ONLY);
  EXPECT_EQ(queue.run(Job::nop().using_range(buffer.read()).using_range(buffer.read())),
            DRM_NPU_STATUS_OK);
}

TEST_F(Jobs, ACopyChangesExactlyItsRange) {
  constexpr uint64_t kSize = 5 * kPage;
  const Buffer source = client.filled_buffer(3, kSize, DRM_NPU_BO_READ_ONLY);
  const Buffer target = client.create_buffer(kSize);
  std::vector<std::byte> expected(kSize);
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    const uint64_t size = 1 + random() % (round % 2 == 0 ? kSize : 64);
    const uint64_t from = random() % (kSize - size + 1);
    const uint64_t to = random() % (kSize - size + 1);
    ASSERT_EQ(queue.run(Job::copy({source.handle, DRM_NPU_RANGE_READ, from, size},
                                  {target.handle, DRM_NPU_RANGE_WRITE, to, size})),
              DRM_NPU_STATUS_OK);
    std::memcpy(&expected[to], source.mapping.data() + from, size);
    ASSERT_EQ(std::memcmp(expected.data(), target.mapping.data(), kSize), 0) << round;
  }
}

TEST_F(Jobs, ACopyCrossesPageTablesWithinOneBuffer) {
  constexpr uint64_t kHalf = (5 << 20) + 123;
  const Buffer buffer = client.create_buffer(2 * kHalf);
  fill(buffer.bytes().first(kHalf), 4);
  EXPECT_EQ(queue.run(Job::copy({buffer.handle, DRM_NPU_RANGE_READ, 0, kHalf},
                                {buffer.handle, DRM_NPU_RANGE_WRITE, kHalf, kHalf})),
            DRM_NPU_STATUS_OK);
  EXPECT_TRUE(holds(buffer.bytes().subspan(kHalf, kHalf), 4));
}

TEST_F(Jobs, HoldBuffersThatAreClosedUnderThem) {
  const Gate gate;
  const Buffer target = client.create_buffer();
  const drm_npu_range source = client.filled_buffer(5).read();
  const uint64_t job = queue.submit(Job::copy(source, target.write()).after_file(gate.sync_file()));
  client.close_buffer(source.handle);
  client.close_buffer(target.handle);
  const Buffer successor = client.filled_buffer(6);
  gate.open();
  EXPECT_EQ(queue.status(job), DRM_NPU_STATUS_OK);
  EXPECT_TRUE(holds(target.bytes(), 5));
  EXPECT_TRUE(holds(successor.bytes(), 6));
}

TEST_F(Jobs, NeverUseTheTranslationOfAFreedBuffer) {
  const Buffer target = client.create_buffer();
  for (uint32_t seed = 0; seed < 20; ++seed) {
    const Buffer source = client.filled_buffer(seed);
    ASSERT_EQ(queue.run(Job::copy(source.read(), target.write())), DRM_NPU_STATUS_OK);
    ASSERT_TRUE(holds(target.bytes(), seed)) << seed;
    client.close_buffer(source.handle);
  }
}

}  // namespace
}  // namespace npu::test
