/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_CORE_H
#define NPU_CORE_H

#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include <drm/drm_device.h>
#include <drm/npu_accel.h>
#include <npu_device.h>

#include "npu_transport.h"

/* The limits of one client; see struct drm_npu_limits. */
#define NPU_MAX_BUFFER_BYTES	(64ULL << 30)
#define NPU_MAX_BUFFERS		4096
#define NPU_MAX_PROGRAMS	128
#define NPU_MAX_QUEUES		64
#define NPU_MAX_QUEUED_JOBS	256
#define NPU_KEPT_RESULTS	1024
#define NPU_MAX_JOBS_PER_SUBMIT	64
#define NPU_MAX_SYNCS		64
#define NPU_DEFAULT_TIMEOUT_US	10000000

/* Resets that a program or a client may cause before it is banned. */
#define NPU_PROGRAM_BAN_RESETS	3
#define NPU_CLIENT_BAN_RESETS	5

/**
 * enum npu_state - What the device may be doing.
 * @NPU_STOPPED: No worker runs and the rings are empty. Ready jobs wait.
 * @NPU_RUNNING: A worker serves the rings.
 * @NPU_STOPPING: The worker may still use what the rings name. Ready jobs wait.
 * @NPU_DEAD: For ever: jobs fail, and the shared memory is not touched.
 */
enum npu_state {
	NPU_STOPPED,
	NPU_RUNNING,
	NPU_STOPPING,
	NPU_DEAD,
};

/**
 * enum npu_reset_reason - Why the worker is stopped.
 * @NPU_RESET_NONE: No reset is wanted; a stop is for suspend or removal.
 * @NPU_RESET_REQUESTED: Through debugfs.
 * @NPU_RESET_PROTOCOL: The worker broke the contract.
 * @NPU_RESET_IGNORED_ABORT: A job went on after it was told to stop.
 * @NPU_RESET_STALLED: The heartbeat stood still.
 * @NPU_RESET_CRASHED: The supervisor reported the worker's death.
 */
enum npu_reset_reason {
	NPU_RESET_NONE,
	NPU_RESET_REQUESTED,
	NPU_RESET_PROTOCOL,
	NPU_RESET_IGNORED_ABORT,
	NPU_RESET_STALLED,
	NPU_RESET_CRASHED,
};

/** struct npu_device - One NPU. It outlives its transport while files or buffers remain. */
struct npu_device {
	/** @drm: The DRM device. */
	struct drm_device drm;
	/** @transport: The connection. */
	struct npu_transport *transport;
	/** @control: The supervisor's page. */
	struct npu_control *control;
	/** @work: The memory shared with the worker. */
	struct npu_work *work;
	/** @info: What the device said of itself at probe. */
	struct drm_npu_device_info info;

	/**
	 * @lock: Guards the fields from here to @inject, the progress of all
	 * queues and jobs, and all accounts. Job fences are signalled under it.
	 */
	spinlock_t lock;
	/** @state: Changed with @reset_lock held too. */
	enum npu_state state;
	/** @generation: The last request to the supervisor. Changed with @reset_lock held. */
	u32 generation;
	/** @queues: The queue that owns each ring. */
	struct npu_queue *queues[NPU_RING_COUNT];
	/** @ring_heads: Commands retired from each ring in this generation. */
	u32 ring_heads[NPU_RING_COUNT];
	/** @rings_in_use: One more than the highest ring ever given to a queue. */
	u32 rings_in_use;
	/** @busy_rings: Rings that hold commands. */
	DECLARE_BITMAP(busy_rings, NPU_RING_COUNT);
	/** @program_slots: Slots that hold a program. */
	DECLARE_BITMAP(program_slots, NPU_PROGRAM_SLOTS);
	/** @loads: Programs ever loaded. */
	u64 loads;
	/** @unloads: The driver's copy of &npu_work.unloads. */
	u32 unloads;
	/** @memory_used: Device memory charged to all clients. */
	u64 memory_used;
	/** @users: A &struct npu_user for each user who has the device open. */
	struct list_head users;
	/** @ping: The last ping sent. */
	u32 ping;
	/** @pong: The last answer seen. */
	u32 pong;
	/** @heartbeat: The heartbeat at the last watchdog tick. */
	u32 heartbeat;
	/** @armed_at: When the watchdog began to wait for its next tick. */
	ktime_t armed_at;
	/** @stalled_ms: How long the device has shown no progress. */
	u32 stalled_ms;
	/** @reset_reason: Why @reset_work is due. */
	enum npu_reset_reason reset_reason;
	/** @resets: Resets so far. */
	u32 resets;
	/** @inject: The &enum npu_injection for the next job. */
	u32 inject;

	/** @event: Woken by pongs, changes of @state, and interrupts while no worker runs. */
	wait_queue_head_t event;
	/** @ping_lock: One ping at a time. */
	struct mutex ping_lock;
	/** @reset_lock: Serialises stopping and starting. Nothing allocates under it. */
	struct mutex reset_lock;
	/** @submit_wq: Runs every queue's scheduler. */
	struct workqueue_struct *submit_wq;
	/** @recovery_wq: Runs @watchdog_work and @reset_work. */
	struct workqueue_struct *recovery_wq;
	/** @watchdog_work: Ticks while a ring is busy. */
	struct delayed_work watchdog_work;
	/** @reset_work: Replaces the worker. */
	struct work_struct reset_work;
	/** @dump_work: Hands @dump to devcoredump, which allocates. */
	struct work_struct dump_work;
	/** @dump: The state before the last reset, as text. Guarded by @lock. */
	char *dump;

	/** @dma_lock: Guards @dma_list. */
	struct mutex dma_lock;
	/** @dma_list: Every mapped &struct npu_dma. */
	struct list_head dma_list;
};

#define to_npu_device(device) container_of(device, struct npu_device, drm)

extern const struct drm_driver npu_drm_driver;

/* Stores a counter that publishes earlier stores to the device. */
static inline void npu_publish(__le32 *counter, u32 value)
{
	/* Pairs with the device's acquiring load of the counter. */
	dma_wmb();
	WRITE_ONCE(*counter, cpu_to_le32(value));
}

/* Loads a counter before whatever the device published with it. */
static inline u32 npu_observe(const __le32 *counter)
{
	u32 value = le32_to_cpu(READ_ONCE(*counter));

	/* Pairs with the device's releasing store of the counter. */
	dma_rmb();
	return value;
}

struct npu_device *npu_device_create(struct device *dev, struct npu_transport *transport);
int npu_device_boot(struct npu_device *npu);
int npu_device_register(struct npu_device *npu);
void npu_device_remove(struct npu_device *npu);
void npu_device_interrupt(struct npu_device *npu);
void npu_device_notify(struct npu_device *npu);
int npu_device_ping(struct npu_device *npu, u64 address, u64 *round_trip_ns);
void npu_copy_text(char *text, const char *untrusted, size_t size);

#endif
