// SPDX-License-Identifier: GPL-2.0-only
/* Device address spaces, and the mappings through which jobs hold their buffers. */

#include <linux/sizes.h>
#include <linux/slab.h>

#include <drm/drm_drv.h>

#include "npu_core.h"
#include "npu_gem.h"
#include "npu_vm.h"

/* Low addresses always fault. */
#define NPU_FIRST_ADDRESS SZ_2M

/* The module's, not a device's: a release may drop the last reference to its device. */
static struct workqueue_struct *npu_release_wq;

int npu_vm_module_init(void)
{
	npu_release_wq = alloc_workqueue("npu-release", WQ_UNBOUND, 0);
	return npu_release_wq ? 0 : -ENOMEM;
}

void npu_vm_module_exit(void)
{
	destroy_workqueue(npu_release_wq);
}

struct npu_vm *npu_vm_create(struct npu_device *npu)
{
	struct npu_vm *vm;
	int err;

	vm = kzalloc(sizeof(*vm), GFP_KERNEL_ACCOUNT);
	if (!vm)
		return ERR_PTR(-ENOMEM);

	err = npu_mmu_init(&vm->mmu, npu);
	if (err) {
		kfree(vm);
		return ERR_PTR(err);
	}

	kref_init(&vm->references);
	mutex_init(&vm->lock);
	drm_mm_init(&vm->addresses, NPU_FIRST_ADDRESS,
		    BIT_ULL(NPU_ADDRESS_BITS) - NPU_FIRST_ADDRESS);
	drm_dev_get(&npu->drm);
	return vm;
}

static void npu_vm_release(struct kref *references)
{
	struct npu_vm *vm = container_of(references, struct npu_vm, references);

	npu_mmu_fini(&vm->mmu);
	drm_mm_takedown(&vm->addresses);
	mutex_destroy(&vm->lock);
	drm_dev_put(&vm->mmu.npu->drm);
	kfree(vm);
}

void npu_vm_put(struct npu_vm *vm)
{
	kref_put(&vm->references, npu_vm_release);
}

static void npu_mapping_free(struct npu_mapping *mapping)
{
	struct npu_vm *vm = mapping->vm;

	scoped_guard(mutex, &vm->lock) {
		npu_mmu_unmap(&vm->mmu, mapping->node.start, mapping->bo->dma.size);
		drm_mm_remove_node(&mapping->node);
	}
	drm_gem_object_put(&mapping->bo->shmem.base);
	npu_vm_put(vm);
	kfree(mapping);
}

static void npu_mapping_release_work(struct work_struct *work)
{
	npu_mapping_free(container_of(work, struct npu_mapping, release_work));
}

static int npu_vm_insert(struct npu_vm *vm, struct drm_mm_node *node, const struct npu_dma *dma)
{
	int err;

	guard(mutex)(&vm->lock);

	/* An unmapped page follows each buffer, so that an overrun faults. */
	if (drm_mm_insert_node(&vm->addresses, node, dma->size + PAGE_SIZE))
		return -ENOMEM;

	err = npu_mmu_map(&vm->mmu, node->start, dma);
	if (err)
		drm_mm_remove_node(node);
	return err;
}

struct npu_mapping *npu_mapping_create(struct npu_vm *vm, struct npu_bo *bo)
{
	struct npu_mapping *mapping;
	int err;

	mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	if (!mapping)
		return ERR_PTR(-ENOMEM);

	err = npu_vm_insert(vm, &mapping->node, &bo->dma);
	if (err) {
		kfree(mapping);
		return ERR_PTR(err);
	}

	kref_init(&mapping->references);
	INIT_WORK(&mapping->release_work, npu_mapping_release_work);
	mapping->vm = vm;
	kref_get(&vm->references);
	mapping->bo = bo;
	drm_gem_object_get(&bo->shmem.base);
	return mapping;
}

static void npu_mapping_release(struct kref *references)
{
	npu_mapping_free(container_of(references, struct npu_mapping, references));
}

void npu_mapping_put(struct npu_mapping *mapping)
{
	kref_put(&mapping->references, npu_mapping_release);
}

static void npu_mapping_release_later(struct kref *references)
{
	struct npu_mapping *mapping = container_of(references, struct npu_mapping, references);

	queue_work(npu_release_wq, &mapping->release_work);
}

/* For the fence signalling path: freeing a buffer takes its reservation lock. */
void npu_mapping_put_atomic(struct npu_mapping *mapping)
{
	kref_put(&mapping->references, npu_mapping_release_later);
}

/* The memory of the buffer and of the page tables is never freed: a device may still use it. */
void npu_mapping_abandon(struct npu_mapping *mapping)
{
	WRITE_ONCE(mapping->bo->abandoned, true);
	npu_mmu_abandon(&mapping->vm->mmu);
}
