/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_FENCE_H
#define NPU_FENCE_H

#include <linux/dma-fence.h>
#include <linux/dma-resv.h>

/** struct npu_dependency - A fence that a job waits for. */
struct npu_dependency {
	/** @fence: A reference to it. */
	struct dma_fence *fence;
	/** @callback: Counts it off. */
	struct dma_fence_cb callback;
	/** @gate: The gate that it belongs to, while @callback may run. */
	struct npu_gate *gate;
	/** @must_succeed: Whether its error fails the job. */
	bool must_succeed;
};

/**
 * struct npu_gate - All that a job waits for, as one fence that can be opened early.
 *
 * drm_sched cannot give up on a dependency. Through a gate, cancelling a job,
 * closing a file or losing the device never waits for another driver's fence.
 */
struct npu_gate {
	/** @fence: Signals once all @dependencies have. NULL if there are none. */
	struct dma_fence *fence;
	/** @dependencies: The fences that were unsignalled when they were added. */
	struct npu_dependency *dependencies;
	/** @count: Their number. */
	unsigned int count;
	/** @pending: Those still to signal. */
	atomic_t pending;
	/** @failed: A fence that must succeed had failed already. */
	bool failed;
};

struct dma_fence *npu_fence_create(u64 context, u64 sequence);
void npu_fence_withdraw(struct dma_resv *reservation);

int npu_gate_add(struct npu_gate *gate, struct dma_fence *fence, bool must_succeed);
int npu_gate_arm(struct npu_gate *gate);
void npu_gate_open(struct npu_gate *gate);
bool npu_gate_failed(const struct npu_gate *gate);
void npu_gate_fini(struct npu_gate *gate);

#endif
