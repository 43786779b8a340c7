/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_SUBMIT_H
#define NPU_SUBMIT_H

#include "npu_core.h"

struct npu_client;
struct npu_program;

int npu_check_array(const struct drm_npu_array *array, size_t element_size, u32 max_count);
int npu_check_job(const struct drm_npu_job *job, u64 capabilities);
int npu_check_range(const struct drm_npu_range *range, u64 buffer_size, bool writable);
int npu_check_ranges(u32 opcode, const struct npu_range *ranges, u32 count);
int npu_check_sync(const struct drm_npu_sync *sync);

int npu_submit_prepare(struct npu_client *client, u32 queue_id, struct npu_program *program,
		       u64 *sequence);
int npu_ioctl_submit(struct drm_device *drm, void *data, struct drm_file *file);

#endif
