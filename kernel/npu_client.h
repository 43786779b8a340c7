/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_CLIENT_H
#define NPU_CLIENT_H

#include <linux/xarray.h>

#include "npu_core.h"

/** struct npu_client - One open file. Its jobs all end before it does. */
struct npu_client {
	/** @npu: The device. */
	struct npu_device *npu;
	/** @id: The DRM client id, as in fdinfo. */
	u64 id;
	/** @user: The account of whoever opened it. */
	struct npu_user *user;
	/** @exempt: It was opened with CAP_SYS_RESOURCE, and may pass its user's share. */
	bool exempt;
	/** @vm: Its address space. */
	struct npu_vm *vm;
	/** @queues: Its &struct npu_queue by id. */
	struct xarray queues;
	/** @programs: Its &struct npu_program by id. */
	struct xarray programs;
	/** @next_queue: Ids are reused late, so that a stale one is an error. */
	u32 next_queue;
	/** @next_program: Likewise. */
	u32 next_program;
	/** @usage: Its accounts. Guarded by &npu_device.lock. */
	struct drm_npu_usage usage;
};

/* One client cannot take all of the device's memory. */
static inline u64 npu_client_memory_quota(const struct npu_device *npu)
{
	return npu->info.memory_size / 2;
}

struct npu_client *npu_client_create(struct npu_device *npu, u64 id);
void npu_client_destroy(struct npu_client *client);

#endif
