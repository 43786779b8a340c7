// SPDX-License-Identifier: GPL-2.0-only
/* Loaded programs, and the device memory that they are charged. */

#include <linux/highmem.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include <drm/drm_file.h>

#include "npu_client.h"
#include "npu_gem.h"
#include "npu_program.h"
#include "npu_submit.h"
#include "npu_user.h"
#include "npu_vm.h"

/* Takes a slot and the device memory, before any work is spent on the image. */
static int npu_program_charge(struct npu_program *program)
{
	struct npu_client *client = program->client;
	struct drm_npu_usage *usage = &client->usage;
	struct npu_user *user = client->user;
	struct npu_device *npu = client->npu;

	guard(spinlock_irqsave)(&npu->lock);

	program->slot = find_first_zero_bit(npu->program_slots, NPU_PROGRAM_SLOTS);
	if (usage->programs == NPU_MAX_PROGRAMS || program->slot == NPU_PROGRAM_SLOTS ||
	    !npu_user_may_hold(client, user->programs + 1, NPU_PROGRAM_SLOTS))
		return -ENOSPC;
	if (program->charge > npu_client_memory_quota(npu) - usage->device_memory ||
	    program->charge > npu->info.memory_size - npu->memory_used ||
	    !npu_user_may_hold(client, user->memory + program->charge, npu->info.memory_size))
		return -ENOMEM;

	__set_bit(program->slot, npu->program_slots);
	npu->memory_used += program->charge;
	user->memory += program->charge;
	user->programs++;
	usage->device_memory += program->charge;
	usage->programs++;
	return 0;
}

void npu_program_put_locked(struct npu_program *program)
{
	struct drm_npu_usage *usage = &program->client->usage;
	struct npu_user *user = program->client->user;
	struct npu_device *npu = program->client->npu;

	lockdep_assert_held(&npu->lock);

	if (!refcount_dec_and_test(&program->references))
		return;

	if (npu->state != NPU_DEAD) {
		WRITE_ONCE(npu->work->programs[program->slot].id, 0);
		npu_publish(&npu->work->unloads, ++npu->unloads);
		npu_device_notify(npu);
	}

	__clear_bit(program->slot, npu->program_slots);
	npu->memory_used -= program->charge;
	user->memory -= program->charge;
	user->programs--;
	usage->device_memory -= program->charge;
	usage->programs--;

	if (program->image)
		npu_mapping_put_atomic(program->image);
	kfree(program);
}

void npu_program_put(struct npu_program *program)
{
	guard(spinlock_irqsave)(&program->client->npu->lock);

	npu_program_put_locked(program);
}

/* Returns a reference, or NULL. */
struct npu_program *npu_program_lookup(struct npu_client *client, u32 id)
{
	struct npu_program *program;

	xa_lock(&client->programs);
	program = xa_load(&client->programs, id);
	if (program)
		refcount_inc(&program->references);
	xa_unlock(&client->programs);
	return program;
}

static int npu_program_copy_image(struct npu_program *program, const char __user *image, u64 size)
{
	struct npu_mapping *mapping = npu_gem_create_private(program->client, size);

	if (IS_ERR(mapping))
		return PTR_ERR(mapping);
	program->image = mapping;

	for (u64 offset = 0; offset < size; offset += PAGE_SIZE) {
		void *page = kmap_local_page(mapping->bo->shmem.pages[offset >> PAGE_SHIFT]);
		unsigned long missed;

		missed = copy_from_user(page, image + offset, min_t(u64, size - offset, PAGE_SIZE));
		kunmap_local(page);
		if (missed)
			return -EFAULT;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return 0;
}

static void npu_program_describe(struct npu_program *program,
				 const struct drm_npu_program_load *args)
{
	struct npu_device *npu = program->client->npu;

	guard(spinlock_irqsave)(&npu->lock);

	program->description = (struct npu_program_slot){
		.id = cpu_to_le64(++npu->loads),
		.image = cpu_to_le64(program->image->node.start),
		.image_size = cpu_to_le64(args->image_size),
		.memory_size = cpu_to_le64(args->memory_size),
		.threads = cpu_to_le32(args->threads),
	};
}

static struct npu_program *npu_program_create(struct npu_client *client,
					      const struct drm_npu_program_load *args)
{
	struct npu_program *program;
	u64 charge;
	int err;

	if (check_add_overflow(args->image_size, args->memory_size, &charge))
		return ERR_PTR(-ENOMEM);

	program = kzalloc(sizeof(*program), GFP_KERNEL_ACCOUNT);
	if (!program)
		return ERR_PTR(-ENOMEM);

	refcount_set(&program->references, 1);
	program->client = client;
	program->charge = charge;
	err = npu_program_charge(program);
	if (err) {
		kfree(program);
		return ERR_PTR(err);
	}

	err = npu_program_copy_image(program, u64_to_user_ptr(args->image), args->image_size);
	if (err) {
		npu_program_put(program);
		return ERR_PTR(err);
	}

	npu_program_describe(program, args);
	return program;
}

int npu_ioctl_program_load(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct npu_client *client = file->driver_priv;
	struct drm_npu_program_load *args = data;
	struct npu_program *program;
	u32 id;
	int err;

	if (args->flags || !args->image_size)
		return -EINVAL;
	if (args->image_size > NPU_MAX_IMAGE_SIZE)
		return -E2BIG;

	program = npu_program_create(client, args);
	if (IS_ERR(program))
		return PTR_ERR(program);

	/* Only reserved: no other thread may find the program until nothing can fail. */
	err = xa_alloc_cyclic(&client->programs, &id, NULL, xa_limit_31b, &client->next_program,
			      GFP_KERNEL);
	if (err < 0)
		goto err_put;

	err = npu_submit_prepare(client, args->queue, program, &args->sequence);
	if (err)
		goto err_release;

	xa_store(&client->programs, id, program, GFP_KERNEL);
	args->program = id;
	return 0;

err_release:
	xa_release(&client->programs, id);
err_put:
	npu_program_put(program);
	return err;
}

int npu_ioctl_program_unload(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct npu_client *client = file->driver_priv;
	struct drm_npu_program_unload *args = data;
	struct npu_program *program;

	if (args->pad)
		return -EINVAL;

	/* Erasing an id that is only reserved would take it from a load under way. */
	xa_lock(&client->programs);
	program = xa_load(&client->programs, args->program);
	if (program)
		__xa_erase(&client->programs, args->program);
	xa_unlock(&client->programs);
	if (!program)
		return -ENOENT;

	npu_program_put(program);
	return 0;
}
