// SPDX-License-Identifier: GPL-2.0-only

#include <kunit/test.h>

#include "npu_submit.h"

#define READ_ACCESS	DRM_NPU_RANGE_READ
#define WRITE_ACCESS	DRM_NPU_RANGE_WRITE

static int check_range(u32 flags, u64 offset, u64 size, bool writable)
{
	const struct drm_npu_range range = { .flags = flags, .offset = offset, .size = size };

	return npu_check_range(&range, 4096, writable);
}

static void range_stays_inside_its_buffer(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, check_range(READ_ACCESS, 0, 4096, true), 0);
	KUNIT_EXPECT_EQ(test, check_range(READ_ACCESS, 4095, 1, true), 0);
	KUNIT_EXPECT_EQ(test, check_range(READ_ACCESS, 1, 4096, true), -EINVAL);
	KUNIT_EXPECT_EQ(test, check_range(READ_ACCESS, 0, 0, true), -EINVAL);
	KUNIT_EXPECT_EQ(test, check_range(READ_ACCESS, U64_MAX, 2, true), -EINVAL);
	KUNIT_EXPECT_EQ(test, check_range(READ_ACCESS, 2, U64_MAX, true), -EINVAL);
	KUNIT_EXPECT_EQ(test, check_range(READ_ACCESS, BIT_ULL(32), 1, true), -EINVAL);
}

static void range_needs_an_access_that_its_buffer_allows(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, check_range(READ_ACCESS, 0, 1, false), 0);
	KUNIT_EXPECT_EQ(test, check_range(WRITE_ACCESS, 0, 1, false), -EACCES);
	KUNIT_EXPECT_EQ(test, check_range(0, 0, 1, true), -EINVAL);
	KUNIT_EXPECT_EQ(test, check_range(READ_ACCESS | 4, 0, 1, true), -EINVAL);
}

static struct npu_range make_range(u32 flags, u64 address, u64 size)
{
	return (struct npu_range){ cpu_to_le64(address), cpu_to_le64(size), cpu_to_le32(flags) };
}

/* Every pair of ranges within 6 bytes, against bit masks of the bytes that they cover. */
static void only_readers_may_overlap(struct kunit *test)
{
	for (u32 pair = 0; pair < 6 * 6 * 6 * 6 * 4; pair++) {
		struct npu_range ranges[2];
		u32 digits = pair, shared = U32_MAX;
		bool written = false;

		for (unsigned int i = 0; i < 2; i++, digits /= 72) {
			u32 start = digits % 6, size = digits / 6 % 6 + 1, writes = digits / 36 % 2;

			ranges[i] = make_range(writes ? WRITE_ACCESS : READ_ACCESS, start, size);
			shared &= (BIT(size) - 1) << start;
			written |= writes;
		}
		KUNIT_ASSERT_EQ_MSG(test, npu_check_ranges(NPU_OPCODE_RUN, ranges, 2),
				    shared && written ? -EINVAL : 0, "pair %u", pair);
	}
}

static void copy_takes_a_source_and_an_equal_target(struct kunit *test)
{
	struct npu_range ranges[] = {
		make_range(READ_ACCESS, 0, 8),
		make_range(WRITE_ACCESS, 8, 8),
		make_range(READ_ACCESS, 16, 8),
	};

	KUNIT_EXPECT_EQ(test, npu_check_ranges(NPU_OPCODE_COPY, ranges, 2), 0);
	KUNIT_EXPECT_EQ(test, npu_check_ranges(NPU_OPCODE_COPY, ranges, 1), -EINVAL);
	KUNIT_EXPECT_EQ(test, npu_check_ranges(NPU_OPCODE_COPY, ranges, 3), -EINVAL);
	KUNIT_EXPECT_EQ(test, npu_check_ranges(NPU_OPCODE_COPY, ranges + 1, 2), -EINVAL);
	ranges[1].size = cpu_to_le64(7);
	KUNIT_EXPECT_EQ(test, npu_check_ranges(NPU_OPCODE_COPY, ranges, 2), -EINVAL);
}

static void job_fields_are_checked_at_their_limits(struct kunit *test)
{
	static const struct {
		struct drm_npu_job job;
		int error;
	} cases[] = {
		{ { .timeout_us = NPU_MAX_TIMEOUT_US }, 0 },
		{ { .timeout_us = NPU_MAX_TIMEOUT_US + 1 }, -EINVAL },
		{ { .arguments_size = NPU_MAX_ARGUMENTS_SIZE }, 0 },
		{ { .arguments_size = NPU_MAX_ARGUMENTS_SIZE + 1 }, -E2BIG },
		{ { .ranges = { .count = NPU_MAX_RANGES, .stride = 24 } }, 0 },
		{ { .ranges = { .count = NPU_MAX_RANGES + 1, .stride = 24 } }, -E2BIG },
		{ { .ranges = { .count = 1, .stride = 23 } }, -EINVAL },
		{ { .ranges = { .count = 1, .stride = 4097 } }, -E2BIG },
		{ { .syncs = { .count = NPU_MAX_SYNCS + 1, .stride = 16 } }, -E2BIG },
		{ { .flags = 4 }, -EINVAL },
		{ { .busy_us = 1 }, -EINVAL },
		{ { .type = DRM_NPU_JOB_NOP, .busy_us = 1 }, 0 },
		{ { .type = DRM_NPU_JOB_NOP, .program = 1 }, -EINVAL },
		{ { .type = DRM_NPU_JOB_NOP, .arguments_size = 1 }, -EINVAL },
		{ { .type = DRM_NPU_JOB_COPY }, -EOPNOTSUPP },
		{ { .type = DRM_NPU_JOB_COPY + 1 }, -EINVAL },
	};

	for (unsigned int i = 0; i < ARRAY_SIZE(cases); i++)
		KUNIT_EXPECT_EQ_MSG(test, npu_check_job(&cases[i].job, 0), cases[i].error,
				    "case %u", i);
}

static int check_sync(u32 flags, u64 point)
{
	return npu_check_sync(&(struct drm_npu_sync){ .flags = flags, .point = point });
}

static void sync_file_is_only_waited_for(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, check_sync(DRM_NPU_SYNC_SIGNAL, U64_MAX), 0);
	KUNIT_EXPECT_EQ(test, check_sync(DRM_NPU_SYNC_FILE, 0), 0);
	KUNIT_EXPECT_EQ(test, check_sync(DRM_NPU_SYNC_FILE, 1), -EINVAL);
	KUNIT_EXPECT_EQ(test, check_sync(DRM_NPU_SYNC_FILE | DRM_NPU_SYNC_SIGNAL, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, check_sync(4, 0), -EINVAL);
}

static struct kunit_case npu_check_cases[] = {
	KUNIT_CASE(range_stays_inside_its_buffer),
	KUNIT_CASE(range_needs_an_access_that_its_buffer_allows),
	KUNIT_CASE(only_readers_may_overlap),
	KUNIT_CASE(copy_takes_a_source_and_an_equal_target),
	KUNIT_CASE(job_fields_are_checked_at_their_limits),
	KUNIT_CASE(sync_file_is_only_waited_for),
	{}
};

static struct kunit_suite npu_check_suite = {
	.name = "npu_check",
	.test_cases = npu_check_cases,
};

kunit_test_suite(npu_check_suite);
