/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_VM_H
#define NPU_VM_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include <drm/drm_mm.h>

#include "npu_mmu.h"

struct npu_bo;

/** struct npu_vm - A client's device address space. Its mappings keep it alive. */
struct npu_vm {
	/** @references: The client's, and one for each mapping. */
	struct kref references;
	/** @lock: Guards @addresses and @mmu. */
	struct mutex lock;
	/** @addresses: The address allocator. */
	struct drm_mm addresses;
	/** @mmu: The page tables. */
	struct npu_mmu mmu;
};

/** struct npu_mapping - One buffer in one address space. It holds both. */
struct npu_mapping {
	/** @references: One for all handles, and one for each other use. */
	struct kref references;
	/** @vm: The address space. */
	struct npu_vm *vm;
	/** @bo: The buffer. */
	struct npu_bo *bo;
	/** @node: Its device addresses. */
	struct drm_mm_node node;
	/** @link: In &npu_bo.mappings while @handles is not 0. */
	struct list_head link;
	/** @handles: The client's GEM handles for the buffer. Guarded by &npu_bo.lock. */
	unsigned int handles;
	/** @release_work: Frees the mapping after npu_mapping_put_atomic(). */
	struct work_struct release_work;
};

int npu_vm_module_init(void);
void npu_vm_module_exit(void);

struct npu_vm *npu_vm_create(struct npu_device *npu);
void npu_vm_put(struct npu_vm *vm);

struct npu_mapping *npu_mapping_create(struct npu_vm *vm, struct npu_bo *bo);
void npu_mapping_put(struct npu_mapping *mapping);
void npu_mapping_put_atomic(struct npu_mapping *mapping);
void npu_mapping_abandon(struct npu_mapping *mapping);

#endif
