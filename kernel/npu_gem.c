// SPDX-License-Identifier: GPL-2.0-only
/* Buffers. A buffer is in a client's address space while the client has a handle for it. */

#include <linux/dma-buf.h>
#include <linux/kmemleak.h>
#include <linux/mm.h>

#include <drm/drm_file.h>
#include <drm/drm_prime.h>

#include "npu_client.h"
#include "npu_fence.h"
#include "npu_gem.h"
#include "npu_vm.h"

static struct npu_mapping *npu_bo_find_mapping(struct npu_bo *bo, struct npu_vm *vm)
{
	struct npu_mapping *mapping;

	lockdep_assert_held(&bo->lock);

	list_for_each_entry(mapping, &bo->mappings, link) {
		if (mapping->vm == vm)
			return mapping;
	}
	return NULL;
}

static int npu_gem_charge(struct npu_client *client, u64 size)
{
	guard(spinlock_irqsave)(&client->npu->lock);

	if (client->usage.buffers == NPU_MAX_BUFFERS)
		return -ENOSPC;
	if (size > NPU_MAX_BUFFER_BYTES - client->usage.buffer_bytes)
		return -ENOMEM;

	client->usage.buffers++;
	client->usage.buffer_bytes += size;
	return 0;
}

static void npu_gem_uncharge(struct npu_client *client, u64 size)
{
	guard(spinlock_irqsave)(&client->npu->lock);

	client->usage.buffers--;
	client->usage.buffer_bytes -= size;
}

static int npu_gem_open(struct drm_gem_object *object, struct drm_file *file)
{
	struct npu_client *client = file->driver_priv;
	struct npu_bo *bo = to_npu_bo(object);
	struct npu_mapping *mapping;
	int err;

	guard(mutex)(&bo->lock);

	mapping = npu_bo_find_mapping(bo, client->vm);
	if (!mapping) {
		err = npu_gem_charge(client, object->size);
		if (err)
			return err;

		mapping = npu_mapping_create(client->vm, bo);
		if (IS_ERR(mapping)) {
			npu_gem_uncharge(client, object->size);
			return PTR_ERR(mapping);
		}
		list_add(&mapping->link, &bo->mappings);
	}
	mapping->handles++;
	return 0;
}

static void npu_gem_close(struct drm_gem_object *object, struct drm_file *file)
{
	struct npu_client *client = file->driver_priv;
	struct npu_bo *bo = to_npu_bo(object);
	struct npu_mapping *mapping;

	scoped_guard(mutex, &bo->lock) {
		mapping = npu_bo_find_mapping(bo, client->vm);
		if (--mapping->handles)
			return;
		list_del(&mapping->link);
	}
	npu_gem_uncharge(client, object->size);
	npu_mapping_put(mapping);
}

static void npu_bo_leak_memory(struct npu_bo *bo)
{
	struct dma_buf_attachment *attachment = bo->shmem.base.import_attach;

	if (attachment) {
		get_dma_buf(attachment->dmabuf);
		kmemleak_not_leak(attachment->dmabuf);
		return;
	}

	for (size_t i = 0; i < bo->dma.size >> PAGE_SHIFT; i++)
		get_page(bo->shmem.pages[i]);
}

static void npu_gem_free(struct drm_gem_object *object)
{
	struct npu_bo *bo = to_npu_bo(object);

	if (bo->abandoned)
		npu_bo_leak_memory(bo);
	if (object->import_attach)
		npu_fence_withdraw(object->resv);

	npu_dma_unmap(to_npu_device(object->dev), &bo->dma);
	if (bo->pinned)
		drm_gem_shmem_unpin(&bo->shmem);
	mutex_destroy(&bo->lock);
	drm_gem_shmem_free(&bo->shmem);
}

static int npu_gem_mmap(struct drm_gem_object *object, struct vm_area_struct *vma)
{
	/* An import is mapped through its dma-buf, whose file says who may write. */
	if (object->import_attach || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;

	return drm_gem_shmem_object_mmap(object, vma);
}

static enum drm_gem_object_status npu_gem_status(struct drm_gem_object *object)
{
	return DRM_GEM_OBJECT_RESIDENT;
}

static const struct drm_gem_object_funcs npu_gem_funcs = {
	.open = npu_gem_open,
	.close = npu_gem_close,
	.free = npu_gem_free,
	.mmap = npu_gem_mmap,
	.status = npu_gem_status,
	.print_info = drm_gem_shmem_object_print_info,
	.pin = drm_gem_shmem_object_pin,
	.unpin = drm_gem_shmem_object_unpin,
	.get_sg_table = drm_gem_shmem_object_get_sg_table,
	.vmap = drm_gem_shmem_object_vmap,
	.vunmap = drm_gem_shmem_object_vunmap,
	.vm_ops = &drm_gem_shmem_vm_ops,
};

struct drm_gem_object *npu_gem_create_object(struct drm_device *drm, size_t size)
{
	struct npu_bo *bo;

	bo = kzalloc(sizeof(*bo), GFP_KERNEL_ACCOUNT);
	if (!bo)
		return ERR_PTR(-ENOMEM);

	bo->shmem.base.funcs = &npu_gem_funcs;
	mutex_init(&bo->lock);
	INIT_LIST_HEAD(&bo->mappings);
	return &bo->shmem.base;
}

/* The pages are allocated here, by the caller, and so are charged to its cgroup. */
static struct npu_bo *npu_bo_create(struct npu_device *npu, u64 size, bool writable)
{
	struct drm_gem_shmem_object *shmem;
	struct npu_bo *bo;
	int err;

	if (size > NPU_MAX_BUFFER_BYTES || size >> PAGE_SHIFT >= totalram_pages())
		return ERR_PTR(-ENOMEM);

	/* Without memory for an inode, shmem says ENOSPC, which in the uAPI is a client's limit. */
	shmem = drm_gem_shmem_create(&npu->drm, size);
	if (IS_ERR(shmem))
		return ERR_PTR(-ENOMEM);

	bo = to_npu_bo(&shmem->base);
	err = drm_gem_shmem_pin(shmem);
	if (!err) {
		bo->pinned = true;
		err = npu_dma_map_pages(npu, &bo->dma, shmem->pages, shmem->base.size, writable);
	}
	if (err) {
		drm_gem_object_put(&shmem->base);
		return ERR_PTR(err);
	}
	return bo;
}

/* Makes a buffer with no handle, which only the driver writes and only the device reads. */
struct npu_mapping *npu_gem_create_private(struct npu_client *client, size_t size)
{
	struct npu_mapping *mapping;
	struct npu_bo *bo;

	bo = npu_bo_create(client->npu, size, false);
	if (IS_ERR(bo))
		return ERR_CAST(bo);

	mapping = npu_mapping_create(client->vm, bo);
	drm_gem_object_put(&bo->shmem.base);
	return mapping;
}

/*
 * The object's own attachment is never mapped. An exporter may keep a mapping until its
 * attachment ends, and the object can outlive the device, so the mapping has another.
 */
static struct drm_gem_object *npu_gem_wrap(struct drm_device *drm, struct dma_buf *dma_buf)
{
	struct dma_buf_attachment *attachment = dma_buf_attach(dma_buf, drm->dev);
	struct drm_gem_object *object;

	if (IS_ERR(attachment))
		return ERR_CAST(attachment);

	object = drm_gem_shmem_prime_import_sg_table(drm, attachment, NULL);
	if (IS_ERR(object)) {
		dma_buf_detach(dma_buf, attachment);
		return object;
	}

	get_dma_buf(dma_buf);
	object->import_attach = attachment;
	object->resv = dma_buf->resv;
	return object;
}

struct drm_gem_object *npu_gem_prime_import(struct drm_device *drm, struct dma_buf *dma_buf)
{
	/* Without a gem_prime_import_sg_table, this accepts only the device's own buffers. */
	struct drm_gem_object *object = drm_gem_prime_import(drm, dma_buf);
	int err;

	if (!IS_ERR(object))
		return object;

	object = npu_gem_wrap(drm, dma_buf);
	if (IS_ERR(object))
		return object;

	err = npu_dma_map_dma_buf(to_npu_device(drm), &to_npu_bo(object)->dma, dma_buf);
	if (err) {
		drm_gem_object_put(object);
		return ERR_PTR(err);
	}
	return object;
}

/* Returns a reference to a handle's mapping, or NULL. */
struct npu_mapping *npu_gem_lookup(struct drm_file *file, u32 handle)
{
	struct drm_gem_object *object = drm_gem_object_lookup(file, handle);
	struct npu_client *client = file->driver_priv;
	struct npu_mapping *mapping;
	struct npu_bo *bo;

	if (!object)
		return NULL;

	bo = to_npu_bo(object);
	mutex_lock(&bo->lock);
	mapping = npu_bo_find_mapping(bo, client->vm);
	if (mapping)
		kref_get(&mapping->references);
	mutex_unlock(&bo->lock);

	drm_gem_object_put(object);
	return mapping;
}

int npu_ioctl_bo_create(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_npu_bo_create *args = data;
	struct drm_gem_object *object;
	struct npu_bo *bo;
	int err;

	if (!args->size || args->flags & ~DRM_NPU_BO_READ_ONLY)
		return -EINVAL;

	bo = npu_bo_create(to_npu_device(drm), args->size, !(args->flags & DRM_NPU_BO_READ_ONLY));
	if (IS_ERR(bo))
		return PTR_ERR(bo);

	object = &bo->shmem.base;
	err = drm_gem_handle_create(file, object, &args->handle);
	if (!err) {
		args->size = object->size;
		args->mmap_offset = drm_vma_node_offset_addr(&object->vma_node);
	}
	drm_gem_object_put(object);
	return err;
}

int npu_ioctl_bo_info(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_npu_bo_info *args = data;
	struct drm_gem_object *object;

	object = drm_gem_object_lookup(file, args->handle);
	if (!object)
		return -ENOENT;

	args->size = object->size;
	args->flags = to_npu_bo(object)->dma.writable ? 0 : DRM_NPU_BO_READ_ONLY;
	args->mmap_offset = 0;
	if (object->import_attach)
		args->flags |= DRM_NPU_BO_IMPORTED;
	else
		args->mmap_offset = drm_vma_node_offset_addr(&object->vma_node);

	drm_gem_object_put(object);
	return 0;
}
