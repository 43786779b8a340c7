/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_USER_H
#define NPU_USER_H

#include <linux/list.h>
#include <linux/uidgid.h>

struct npu_client;
struct npu_device;

/** struct npu_user - What all the clients of one user hold. Guarded by &npu_device.lock. */
struct npu_user {
	/** @link: In &npu_device.users. */
	struct list_head link;
	/** @uid: The user. */
	kuid_t uid;
	/** @clients: Their open files. */
	u64 clients;
	/** @queues: Their queues. */
	u32 queues;
	/** @programs: Their programs. */
	u32 programs;
	/** @memory: Device memory charged for those programs. */
	u64 memory;
};

struct npu_user *npu_user_get_current(struct npu_device *npu);
void npu_user_put(struct npu_device *npu, struct npu_user *user);
bool npu_user_may_hold(const struct npu_client *client, u64 amount, u64 total);

#endif
