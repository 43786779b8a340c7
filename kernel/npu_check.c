// SPDX-License-Identifier: GPL-2.0-only
/* What a submit's arguments must satisfy. Each check sees the driver's own copy. */

#include <linux/sizes.h>

#include "npu_submit.h"

int npu_check_array(const struct drm_npu_array *array, size_t element_size, u32 max_count)
{
	if (!array->count)
		return 0;
	if (array->count > max_count || array->stride > SZ_4K)
		return -E2BIG;
	return array->stride < element_size ? -EINVAL : 0;
}

int npu_check_job(const struct drm_npu_job *job, u64 capabilities)
{
	if (job->type > DRM_NPU_JOB_COPY ||
	    job->flags & ~(DRM_NPU_JOB_AFTER_PREVIOUS | DRM_NPU_JOB_NO_IMPLICIT_WAIT) ||
	    job->timeout_us > NPU_MAX_TIMEOUT_US)
		return -EINVAL;
	if (job->type != DRM_NPU_JOB_RUN && (job->program || job->arguments_size))
		return -EINVAL;
	if (job->type != DRM_NPU_JOB_NOP && job->busy_us)
		return -EINVAL;
	if (job->type == DRM_NPU_JOB_COPY && !(capabilities & DRM_NPU_CAPABILITY_COPY))
		return -EOPNOTSUPP;
	if (job->arguments_size > NPU_MAX_ARGUMENTS_SIZE)
		return -E2BIG;

	return npu_check_array(&job->ranges, sizeof(struct drm_npu_range), NPU_MAX_RANGES) ?:
	       npu_check_array(&job->syncs, sizeof(struct drm_npu_sync), NPU_MAX_SYNCS);
}

int npu_check_range(const struct drm_npu_range *range, u64 buffer_size, bool writable)
{
	if (!range->flags || range->flags & ~(DRM_NPU_RANGE_READ | DRM_NPU_RANGE_WRITE))
		return -EINVAL;
	if (!range->size || range->size > buffer_size || range->offset > buffer_size - range->size)
		return -EINVAL;
	return range->flags & DRM_NPU_RANGE_WRITE && !writable ? -EACCES : 0;
}

static bool npu_range_allows(const struct npu_range *range, u32 access)
{
	return le32_to_cpu(range->flags) & access;
}

static bool npu_range_precedes(const struct npu_range *first, const struct npu_range *second)
{
	return le64_to_cpu(first->address) + le64_to_cpu(first->size) <=
	       le64_to_cpu(second->address);
}

/* Checks a job's ranges against each other, once each has passed npu_check_range(). */
int npu_check_ranges(u32 opcode, const struct npu_range *ranges, u32 count)
{
	if (opcode == NPU_OPCODE_COPY &&
	    (count != 2 || ranges[0].size != ranges[1].size ||
	     !npu_range_allows(&ranges[0], NPU_RANGE_READ) ||
	     !npu_range_allows(&ranges[1], NPU_RANGE_WRITE)))
		return -EINVAL;

	for (u32 written = 0; written < count; written++) {
		if (!npu_range_allows(&ranges[written], NPU_RANGE_WRITE))
			continue;

		for (u32 other = 0; other < count; other++) {
			if (other != written &&
			    !npu_range_precedes(&ranges[written], &ranges[other]) &&
			    !npu_range_precedes(&ranges[other], &ranges[written]))
				return -EINVAL;
		}
	}
	return 0;
}

int npu_check_sync(const struct drm_npu_sync *sync)
{
	if (sync->flags == DRM_NPU_SYNC_FILE)
		return sync->point ? -EINVAL : 0;
	return sync->flags & ~DRM_NPU_SYNC_SIGNAL ? -EINVAL : 0;
}
