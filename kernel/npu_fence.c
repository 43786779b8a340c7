// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fences. Other processes and drivers can hold a job's fence long after its queue and
 * device have gone, so it refers to neither, and it keeps the module loaded. That is
 * why the scheduler's fences, which point at the scheduler, are never handed out.
 */

#include <linux/module.h>
#include <linux/slab.h>

#include <drm/npu_accel.h>

#include "npu_fence.h"

/** struct npu_fence - A fence that stands alone. */
struct npu_fence {
	/** @base: The fence. */
	struct dma_fence base;
	/** @lock: The lock of @base. */
	spinlock_t lock;
};

static const char *npu_fence_driver_name(struct dma_fence *fence)
{
	return DRM_NPU_DRIVER_NAME;
}

static const char *npu_fence_timeline_name(struct dma_fence *fence)
{
	return "queue";
}

static void npu_fence_free(struct rcu_head *head)
{
	kfree(container_of(head, struct npu_fence, base.rcu));
	module_put(THIS_MODULE);
}

/* The module's exit can wait for an RCU callback to return, but not for this function. */
static void npu_fence_release(struct dma_fence *fence)
{
	call_rcu_hurry(&fence->rcu, npu_fence_free);
}

static const struct dma_fence_ops npu_fence_ops = {
	.get_driver_name = npu_fence_driver_name,
	.get_timeline_name = npu_fence_timeline_name,
	.release = npu_fence_release,
};

static struct dma_fence *npu_fence_alloc(u64 context, u64 sequence, struct lock_class_key *class)
{
	struct npu_fence *fence;

	fence = kzalloc(sizeof(*fence), GFP_KERNEL_ACCOUNT);
	if (!fence)
		return NULL;

	spin_lock_init(&fence->lock);
	lockdep_set_class(&fence->lock, class);
	dma_fence_init(&fence->base, &npu_fence_ops, &fence->lock, context, sequence);
	__module_get(THIS_MODULE);
	return &fence->base;
}

struct dma_fence *npu_fence_create(u64 context, u64 sequence)
{
	static struct lock_class_key job_class;

	return npu_fence_alloc(context, sequence, &job_class);
}

/* Takes our spent fences off an idle buffer, where they would keep the module loaded. */
void npu_fence_withdraw(struct dma_resv *reservation)
{
	struct dma_fence *stub = dma_fence_get_stub();
	struct dma_resv_iter cursor;
	struct dma_fence *fence;

	dma_resv_lock(reservation, NULL);
	if (dma_resv_test_signaled(reservation, DMA_RESV_USAGE_BOOKKEEP)) {
		dma_resv_for_each_fence(&cursor, reservation, DMA_RESV_USAGE_READ, fence) {
			if (fence->ops == &npu_fence_ops)
				dma_resv_replace_fences(reservation, fence->context, stub,
							DMA_RESV_USAGE_BOOKKEEP);
		}
	}
	dma_resv_unlock(reservation);
	dma_fence_put(stub);
}

/* Takes its own reference. Only before npu_gate_arm(). */
int npu_gate_add(struct npu_gate *gate, struct dma_fence *fence, bool must_succeed)
{
	struct npu_dependency *dependencies = gate->dependencies;

	if (dma_fence_is_signaled(fence)) {
		gate->failed |= must_succeed && dma_fence_get_status(fence) < 0;
		return 0;
	}

	if (!gate->count || is_power_of_2(gate->count)) {
		dependencies = krealloc_array(dependencies, gate->count * 2 ?: 1,
					      sizeof(*dependencies),
					      GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
		if (!dependencies)
			return -ENOMEM;
		gate->dependencies = dependencies;
	}

	dependencies[gate->count++] = (struct npu_dependency){
		.fence = dma_fence_get(fence),
		.must_succeed = must_succeed,
	};
	return 0;
}

void npu_gate_open(struct npu_gate *gate)
{
	if (gate->fence)
		dma_fence_signal(gate->fence);
}

static void npu_gate_count_off(struct npu_gate *gate)
{
	if (atomic_dec_and_test(&gate->pending))
		npu_gate_open(gate);
}

static void npu_dependency_signalled(struct dma_fence *fence, struct dma_fence_cb *callback)
{
	npu_gate_count_off(container_of(callback, struct npu_dependency, callback)->gate);
}

/* Makes the gate's fence and starts to watch the dependencies. */
int npu_gate_arm(struct npu_gate *gate)
{
	/* A gate is signalled under the lock of a job's fence. */
	static struct lock_class_key gate_class;

	if (!gate->count)
		return 0;

	gate->fence = npu_fence_alloc(dma_fence_context_alloc(1), 1, &gate_class);
	if (!gate->fence)
		return -ENOMEM;

	atomic_set(&gate->pending, gate->count);
	for (unsigned int i = 0; i < gate->count; i++) {
		struct npu_dependency *dependency = &gate->dependencies[i];

		dependency->gate = gate;
		if (dma_fence_add_callback(dependency->fence, &dependency->callback,
					   npu_dependency_signalled))
			npu_gate_count_off(gate);
	}
	return 0;
}

bool npu_gate_failed(const struct npu_gate *gate)
{
	for (unsigned int i = 0; i < gate->count; i++) {
		const struct npu_dependency *dependency = &gate->dependencies[i];

		if (dependency->must_succeed && dma_fence_get_status(dependency->fence) < 0)
			return true;
	}
	return gate->failed;
}

void npu_gate_fini(struct npu_gate *gate)
{
	for (unsigned int i = 0; i < gate->count; i++) {
		struct npu_dependency *dependency = &gate->dependencies[i];

		/* This also waits for a callback that is running. */
		if (dependency->gate)
			dma_fence_remove_callback(dependency->fence, &dependency->callback);
		dma_fence_put(dependency->fence);
	}
	kfree(gate->dependencies);
	dma_fence_put(gate->fence);
}
