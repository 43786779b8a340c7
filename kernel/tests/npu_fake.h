/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_FAKE_H
#define NPU_FAKE_H

#include <linux/device.h>

#include <kunit/test.h>

#include "npu_client.h"
#include "npu_job.h"
#include "npu_ring.h"

/** struct npu_fake - A device whose supervisor answers at once, and whose worker is the test. */
struct npu_fake {
	/** @transport: What the driver sees. */
	struct npu_transport transport;
	/** @control: The supervisor's page. */
	struct npu_control *control;
	/** @work: The worker's memory. */
	struct npu_work *work;
	/** @dev: The bus's device. */
	struct device *dev;
	/** @dma_parameters: What a real bus would give @dev. */
	struct device_dma_parameters dma_parameters;
	/** @npu: The driver's device, once created. */
	struct npu_device *npu;
	/** @client: A client, once booted. */
	struct npu_client *client;
	/** @queues: Two of its queues. */
	struct npu_queue *queues[2];
	/** @interrupt: Interrupts from outside the doorbell, as hardware does. */
	struct work_struct interrupt;
	/** @doorbells: How often each was rung. */
	unsigned int doorbells[NPU_DOORBELL_COUNT];
	/** @deaf_supervisor: Requests are not acknowledged. */
	bool deaf_supervisor;
	/** @lost_doorbells: So many of the supervisor's next doorbells are ignored. */
	unsigned int lost_doorbells;
	/** @early_crashes: So many of the next workers crash as they start. */
	unsigned int early_crashes;
	/** @broken_worker: No worker becomes ready. */
	bool broken_worker;
	/** @stale_dma: The worker reads zeros from system memory. */
	bool stale_dma;
};

/* The init functions of suites: test->priv becomes a fake, with no driver or fully booted. */
int npu_fake_init_bare(struct kunit *test);
int npu_fake_init(struct kunit *test);

int npu_fake_probe(struct npu_fake *fake);
void *npu_fake_memory(struct npu_fake *fake, u64 bus_address);
u64 npu_fake_translate(struct npu_fake *fake, u64 root, u64 address);

struct npu_job *npu_fake_begin_job(struct kunit *test, struct npu_queue *queue, u32 arguments_size);
struct dma_fence *npu_fake_push(struct kunit *test, struct npu_job *job);
struct dma_fence *npu_fake_submit(struct kunit *test, struct npu_queue *queue);
void npu_fake_settle(struct npu_fake *fake);

u32 npu_fake_pending(const struct npu_queue *queue);
struct npu_command *npu_fake_command(const struct npu_queue *queue, u32 index);
struct npu_completion *npu_fake_completion(const struct npu_queue *queue);
void npu_fake_complete(struct npu_fake *fake, struct npu_queue *queue, u32 status);

#endif
