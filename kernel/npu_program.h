/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_PROGRAM_H
#define NPU_PROGRAM_H

#include <linux/refcount.h>

#include <npu_device.h>

struct drm_device;
struct drm_file;
struct npu_client;

/** struct npu_program - A loaded program: an image that the driver never reads, and a slot. */
struct npu_program {
	/** @references: One for the id and one for each unfinished job. */
	refcount_t references;
	/** @client: The owner. */
	struct npu_client *client;
	/** @image: The driver's copy of the image. */
	struct npu_mapping *image;
	/** @charge: Bytes of device memory charged for it. */
	u64 charge;
	/** @slot: Its index in &npu_work.programs. */
	u32 slot;
	/** @description: What the slot is to hold, whatever a faulty device did to it. */
	struct npu_program_slot description;
	/** @prepared_in: The generation known to hold it. Guarded by &npu_device.lock. */
	u32 prepared_in;
	/** @resets_caused: Guarded by &npu_device.lock. */
	u32 resets_caused;
	/** @has_run: It may have state to lose. Guarded by &npu_device.lock. */
	bool has_run;
};

struct npu_program *npu_program_lookup(struct npu_client *client, u32 id);
void npu_program_put(struct npu_program *program);
void npu_program_put_locked(struct npu_program *program);

int npu_ioctl_program_load(struct drm_device *drm, void *data, struct drm_file *file);
int npu_ioctl_program_unload(struct drm_device *drm, void *data, struct drm_file *file);

#endif
