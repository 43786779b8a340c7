/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_GEM_H
#define NPU_GEM_H

#include <drm/drm_gem_shmem_helper.h>

#include "npu_dma.h"

struct npu_client;
struct npu_mapping;

/** struct npu_bo - A buffer, pinned and mapped for the device all its life. */
struct npu_bo {
	/** @shmem: The GEM object. First, because the shmem helper frees it. */
	struct drm_gem_shmem_object shmem;
	/** @dma: Its bus addresses, and whether the device may write it. */
	struct npu_dma dma;
	/** @pinned: Whether the driver holds a pin on its own pages. */
	bool pinned;
	/** @abandoned: A device that could not be stopped may still use the memory. */
	bool abandoned;
	/** @lock: Guards @mappings. */
	struct mutex lock;
	/** @mappings: A &struct npu_mapping for each client that has a handle. */
	struct list_head mappings;
};

#define to_npu_bo(object) container_of(object, struct npu_bo, shmem.base)

struct drm_gem_object *npu_gem_create_object(struct drm_device *drm, size_t size);
struct drm_gem_object *npu_gem_prime_import(struct drm_device *drm, struct dma_buf *dma_buf);

struct npu_mapping *npu_gem_create_private(struct npu_client *client, size_t size);
struct npu_mapping *npu_gem_lookup(struct drm_file *file, u32 handle);

int npu_ioctl_bo_create(struct drm_device *drm, void *data, struct drm_file *file);
int npu_ioctl_bo_info(struct drm_device *drm, void *data, struct drm_file *file);

#endif
