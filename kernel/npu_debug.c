// SPDX-License-Identifier: GPL-2.0-only
/* The device's state as text, for debugfs and devcoredump, and the injection of failures. */

#include <linux/debugfs.h>
#include <linux/devcoredump.h>
#include <linux/seq_buf.h>
#include <linux/vmalloc.h>

#include <drm/drm_managed.h>

#include "npu_client.h"
#include "npu_debug.h"
#include "npu_job.h"
#include "npu_recovery.h"
#include "npu_ring.h"

#define NPU_DUMP_SIZE SZ_32K

const char *npu_reset_reason_name(enum npu_reset_reason reason)
{
	static const char *const names[] = {
		[NPU_RESET_NONE] = "none",
		[NPU_RESET_REQUESTED] = "requested",
		[NPU_RESET_PROTOCOL] = "the worker broke the contract",
		[NPU_RESET_IGNORED_ABORT] = "a job did not stop",
		[NPU_RESET_STALLED] = "the worker hung",
		[NPU_RESET_CRASHED] = "the worker crashed",
	};

	return names[reason];
}

static void npu_describe_queue(struct seq_buf *text, const struct npu_queue *queue)
{
	const struct npu_ring *ring = npu_queue_ring(queue);
	const struct npu_job *job = npu_queue_oldest(queue);

	seq_buf_printf(text, "ring %u: client %llu priority %u failure %u", queue->ring,
		       queue->client->id, queue->priority, queue->failure);
	seq_buf_printf(text, " submitted %llu ready %llu published %llu completed %llu\n",
		       queue->submitted, queue->ready, queue->published, queue->completed);
	if (queue->published == queue->completed)
		return;

	seq_buf_printf(text, "  job %llu: opcode %u timeout_us %u abort %u restarts %u",
		       job->sequence, job->opcode, job->timeout_us, job->abort, job->restarts);
	seq_buf_printf(text, " position %u; device: completed %u activity %u writing %u\n",
		       queue->npu->ring_heads[queue->ring], npu_observe(&ring->completed),
		       npu_observe(&ring->activity), npu_observe(&ring->writing));
}

/* Fills NPU_DUMP_SIZE bytes at most, and allocates nothing. */
static void npu_describe(struct npu_device *npu, char *buffer)
{
	static const char *const states[] = {
		[NPU_STOPPED] = "stopped",
		[NPU_RUNNING] = "running",
		[NPU_STOPPING] = "stopping",
		[NPU_DEAD] = "dead",
	};
	struct seq_buf text;

	lockdep_assert_held(&npu->lock);

	seq_buf_init(&text, buffer, NPU_DUMP_SIZE);
	seq_buf_printf(&text, "driver: %s\nfirmware: %s\nstate: %s\nreason: %s\n",
		       DRM_NPU_DRIVER_NAME, npu->info.firmware_version, states[npu->state],
		       npu_reset_reason_name(npu->reset_reason));
	seq_buf_printf(&text, "generation: %u\nresets: %u\nstalled_ms: %u\n", npu->generation,
		       npu->resets, npu->stalled_ms);
	seq_buf_printf(&text, "programs: %u\nmemory: %llu of %llu\n",
		       bitmap_weight(npu->program_slots, NPU_PROGRAM_SLOTS), npu->memory_used,
		       npu->info.memory_size);

	for (unsigned int ring = 0; ring < npu->rings_in_use; ring++) {
		if (npu->queues[ring])
			npu_describe_queue(&text, npu->queues[ring]);
	}
	seq_buf_str(&text);
}

/* Records why a reset is about to happen. */
void npu_debug_capture(struct npu_device *npu)
{
	npu_describe(npu, npu->dump);
	schedule_work(&npu->dump_work);
}

static void npu_dump_work(struct work_struct *work)
{
	struct npu_device *npu = container_of(work, struct npu_device, dump_work);
	char *dump = vmalloc(NPU_DUMP_SIZE);

	if (!dump)
		return;

	scoped_guard(spinlock_irqsave, &npu->lock)
		strscpy(dump, npu->dump, NPU_DUMP_SIZE);
	dev_coredumpv(npu->drm.dev, dump, strlen(dump), GFP_KERNEL);
}

static int npu_state_show(struct seq_file *file, void *unused)
{
	char *text __free(kfree) = kmalloc(NPU_DUMP_SIZE, GFP_KERNEL);
	struct npu_device *npu = file->private;

	if (!text)
		return -ENOMEM;

	scoped_guard(spinlock_irqsave, &npu->lock)
		npu_describe(npu, text);
	seq_puts(file, text);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(npu_state);

static int npu_inject(struct npu_device *npu, const char *word)
{
	guard(spinlock_irqsave)(&npu->lock);

	if (sysfs_streq(word, "hang"))
		npu->inject = NPU_INJECT_HANG;
	else if (sysfs_streq(word, "fault"))
		npu->inject = NPU_INJECT_FAULT;
	else if (sysfs_streq(word, "reset"))
		npu_recovery_request(npu, NPU_RESET_REQUESTED);
	else
		return -EINVAL;
	return 0;
}

static ssize_t npu_inject_write(struct file *file, const char __user *buffer, size_t size,
				loff_t *position)
{
	struct npu_device *npu = file->private_data;
	char word[8] = {};
	int err;

	if (size >= sizeof(word))
		return -EINVAL;
	if (copy_from_user(word, buffer, size))
		return -EFAULT;

	/* A request made during a reset would be dropped. */
	flush_work(&npu->reset_work);
	err = npu_inject(npu, word);
	flush_work(&npu->reset_work);
	return err ?: size;
}

static const struct file_operations npu_inject_fops = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.write = npu_inject_write,
};

void npu_debug_register(struct npu_device *npu)
{
	struct dentry *folder = npu->drm.debugfs_root;

	debugfs_create_file("state", 0400, folder, npu, &npu_state_fops);
	if (IS_ENABLED(CONFIG_DRM_ACCEL_NPU_INJECT))
		debugfs_create_file("inject", 0200, folder, npu, &npu_inject_fops);
}

int npu_debug_init(struct npu_device *npu)
{
	INIT_WORK(&npu->dump_work, npu_dump_work);
	npu->dump = drmm_kzalloc(&npu->drm, NPU_DUMP_SIZE, GFP_KERNEL);
	return npu->dump ? 0 : -ENOMEM;
}

void npu_debug_fini(struct npu_device *npu)
{
	cancel_work_sync(&npu->dump_work);
	dev_coredump_put(npu->drm.dev);
}
