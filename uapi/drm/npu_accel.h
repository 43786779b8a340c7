/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
#ifndef _UAPI_NPU_ACCEL_H_
#define _UAPI_NPU_ACCEL_H_

#include "drm.h"

#if defined(__cplusplus)
extern "C" {
#endif

/**
 * DOC: Overview
 *
 * Each open file of /dev/accel/accelN is a client, with its own device address
 * space, buffers, programs and queues. DRM_IOCTL_VERSION names the driver "npu".
 * Closing a buffer, PRIME and syncobjs use the DRM core's ioctls.
 *
 * A job runs on a queue and is known by its sequence number there, counted from
 * 1. The jobs of a queue start and end in order. Every job ends in bounded time
 * once the fences that it waits for have signalled, and leaves a result.
 *
 * Rules for every ioctl:
 *
 * - Structures have one layout for 32-bit and 64-bit callers. They grow only at
 *   the end, and zero in a new field keeps the old meaning.
 * - Padding and unknown flags must be zero, or the call fails with EINVAL.
 * - A call that fails changes nothing, and may be repeated after EINTR.
 * - EFAULT is a bad pointer, ENOENT an unknown handle or id, ENOSPC a limit on a
 *   number of objects, and ENODEV a device that is gone or no longer answers.
 * - Once the device is removed, every new call fails with ENODEV. Waits that are
 *   under way get their results, fences signal, and mappings stay valid.
 */

#define DRM_NPU_DRIVER_NAME		"npu"

#define DRM_NPU_QUERY			0x00
#define DRM_NPU_BO_CREATE		0x01
#define DRM_NPU_BO_INFO			0x02
#define DRM_NPU_QUEUE_CREATE		0x03
#define DRM_NPU_QUEUE_DESTROY		0x04
#define DRM_NPU_QUEUE_STATE		0x05
#define DRM_NPU_PROGRAM_LOAD		0x06
#define DRM_NPU_PROGRAM_UNLOAD		0x07
#define DRM_NPU_SUBMIT			0x08
#define DRM_NPU_WAIT			0x09
#define DRM_NPU_CANCEL			0x0a
#define DRM_NPU_PING			0x0b

/**
 * struct drm_npu_array - An array of structures that may grow.
 *
 * A stride below the structure's first published size is EINVAL. A stride above
 * the size that the driver knows is accepted if the tail of each element is
 * zero, and is E2BIG otherwise or above 4096.
 */
struct drm_npu_array {
	/** @pointer: Address of the first element. */
	__u64 pointer;
	/** @count: Number of elements. With 0, the other fields are ignored. */
	__u32 count;
	/** @stride: Bytes from one element to the next. */
	__u32 stride;
};

/* What DRM_IOCTL_NPU_QUERY returns. */
#define DRM_NPU_QUERY_DEVICE		0 /* struct drm_npu_device_info */
#define DRM_NPU_QUERY_LIMITS		1 /* struct drm_npu_limits */
#define DRM_NPU_QUERY_USAGE		2 /* struct drm_npu_usage */

#define DRM_NPU_TRANSPORT_PCI		0
#define DRM_NPU_TRANSPORT_LOCAL		1

/* The device runs DRM_NPU_JOB_COPY. */
#define DRM_NPU_CAPABILITY_COPY		(1 << 0)
/* The device interrupts a running job in favour of a more urgent one. */
#define DRM_NPU_CAPABILITY_PREEMPTION	(1 << 1)

/** struct drm_npu_device_info - What the device is. */
struct drm_npu_device_info {
	/** @contract_major: Major version of the device contract. */
	__u32 contract_major;
	/** @contract_minor: Minor version of the device contract. */
	__u32 contract_minor;
	/** @program_version: Newest program format that the firmware accepts. */
	__u32 program_version;
	/** @transport: DRM_NPU_TRANSPORT_*. */
	__u32 transport;
	/** @capabilities: DRM_NPU_CAPABILITY_*. */
	__u64 capabilities;
	/** @cores: Threads that one job can use. */
	__u32 cores;
	/** @preferred_block: Channel block of the device's own tensor layout. */
	__u32 preferred_block;
	/** @memory_size: Bytes of device memory for all loaded programs. */
	__u64 memory_size;
	/** @int8_macs_per_second: Peak 8-bit rate of all cores together. */
	__u64 int8_macs_per_second;
	/** @float_macs_per_second: Peak float32 rate of all cores together. */
	__u64 float_macs_per_second;
	/** @isa: The instruction set's name, NUL-terminated. */
	char isa[32];
	/** @firmware_version: The firmware's release, NUL-terminated. */
	char firmware_version[32];
};

/** struct drm_npu_limits - What one client may use. */
struct drm_npu_limits {
	/** @buffer_bytes: Size of all its buffers together. */
	__u64 buffer_bytes;
	/** @device_memory: Device memory for its programs, their images included. */
	__u64 device_memory;
	/** @image_size: Size of one program image. */
	__u64 image_size;
	/** @buffers: Buffers, created or imported. */
	__u32 buffers;
	/** @programs: Loaded programs. */
	__u32 programs;
	/** @queues: Queues. */
	__u32 queues;
	/** @queued_jobs: Unfinished jobs on one queue. */
	__u32 queued_jobs;
	/** @kept_results: Newest jobs of a queue whose results can be read. */
	__u32 kept_results;
	/** @jobs_per_submit: Jobs in one DRM_IOCTL_NPU_SUBMIT. */
	__u32 jobs_per_submit;
	/** @ranges_per_job: Buffer ranges of one job. */
	__u32 ranges_per_job;
	/** @syncs_per_job: Waits and signals of one job together. */
	__u32 syncs_per_job;
	/** @arguments_size: Bytes of arguments of one job. */
	__u32 arguments_size;
	/** @default_timeout_us: The timeout of a job that states none. */
	__u32 default_timeout_us;
	/** @max_timeout_us: The longest timeout. */
	__u32 max_timeout_us;
	/** @pad: Zero. */
	__u32 pad;
};

/** struct drm_npu_usage - What this client uses now. */
struct drm_npu_usage {
	/** @buffer_bytes: Size of its buffers. */
	__u64 buffer_bytes;
	/** @device_memory: Device memory charged for its programs. */
	__u64 device_memory;
	/** @busy_ns: Device time that its finished jobs took. */
	__u64 busy_ns;
	/** @buffers: Its buffers. */
	__u32 buffers;
	/** @programs: Its programs. */
	__u32 programs;
	/** @queues: Its queues. */
	__u32 queues;
	/** @resets_caused: Device resets that its jobs caused. */
	__u32 resets_caused;
	/** @device_resets: Resets of the device, whatever caused them. */
	__u32 device_resets;
	/** @banned: 1 if it caused so many resets that it may not submit. */
	__u32 banned;
};

/** struct drm_npu_query - Argument of DRM_IOCTL_NPU_QUERY. */
struct drm_npu_query {
	/** @type: DRM_NPU_QUERY_*. */
	__u32 type;
	/**
	 * @size: In: bytes at @pointer. Out: the size of the driver's structure.
	 * The smaller of the two is written, and the rest is left alone.
	 */
	__u32 size;
	/** @pointer: Where the answer goes, or 0 to learn only @size. */
	__u64 pointer;
};

/*
 * The device may read the buffer and never write it, in any client. Another
 * driver's dma-buf gets this flag if its file is not open for writing.
 */
#define DRM_NPU_BO_READ_ONLY		(1 << 0)
/* Reported only: the buffer is another driver's dma-buf. */
#define DRM_NPU_BO_IMPORTED		(1 << 1)

/**
 * struct drm_npu_bo_create - Argument of DRM_IOCTL_NPU_BO_CREATE.
 *
 * The buffer is zeroed, pinned, cache-coherent and charged to the caller's
 * memory cgroup. Size 0 is EINVAL. Passing &drm_npu_limits.buffer_bytes is
 * ENOMEM, and passing &drm_npu_limits.buffers is ENOSPC; the same goes for imports.
 */
struct drm_npu_bo_create {
	/** @size: In: bytes wanted. Out: rounded up to whole pages. */
	__u64 size;
	/** @flags: 0 or DRM_NPU_BO_READ_ONLY. */
	__u32 flags;
	/** @handle: Out: the GEM handle. */
	__u32 handle;
	/** @mmap_offset: Out: the offset for mmap(), which must be MAP_SHARED. */
	__u64 mmap_offset;
};

/** struct drm_npu_bo_info - Argument of DRM_IOCTL_NPU_BO_INFO. */
struct drm_npu_bo_info {
	/** @handle: The buffer. */
	__u32 handle;
	/** @flags: Out: DRM_NPU_BO_*. */
	__u32 flags;
	/** @size: Out: its size in bytes. */
	__u64 size;
	/** @mmap_offset: Out: the offset for mmap(); 0 for an import (map its dma-buf). */
	__u64 mmap_offset;
};

#define DRM_NPU_PRIORITY_LOW		0
#define DRM_NPU_PRIORITY_NORMAL		1
#define DRM_NPU_PRIORITY_HIGH		2 /* EACCES without CAP_SYS_NICE */

/** struct drm_npu_queue_create - Argument of DRM_IOCTL_NPU_QUEUE_CREATE. */
struct drm_npu_queue_create {
	/** @priority: DRM_NPU_PRIORITY_*. */
	__u32 priority;
	/** @flags: Zero. */
	__u32 flags;
	/** @queue: Out: the queue's id, never 0. */
	__u32 queue;
	/** @pad: Zero. */
	__u32 pad;
};

/**
 * struct drm_npu_queue_destroy - Argument of DRM_IOCTL_NPU_QUEUE_DESTROY.
 *
 * Cancels the queue's unfinished jobs and returns once they have ended. Waits
 * that are under way still get their results.
 */
struct drm_npu_queue_destroy {
	/** @queue: The queue. */
	__u32 queue;
	/** @pad: Zero. */
	__u32 pad;
};

/**
 * enum drm_npu_status - How a job ended.
 *
 * The errno in brackets is the error of the job's fence. After any status but
 * DRM_NPU_STATUS_OK, what the job's writable ranges hold is undefined.
 *
 * @DRM_NPU_STATUS_OK: It ran to its end.
 * @DRM_NPU_STATUS_CANCELLED: It was cancelled, or its queue destroyed (ECANCELED).
 * @DRM_NPU_STATUS_DEPENDENCY_FAILED: What it waited for failed; it did not run (ECANCELED).
 * @DRM_NPU_STATUS_TIMEOUT: It used up its time and was stopped (ETIMEDOUT). Fails the queue.
 * @DRM_NPU_STATUS_FAULT: It made a forbidden memory access (EFAULT). Fails the queue.
 * @DRM_NPU_STATUS_BAD_PROGRAM: The firmware refuses the program (ENOEXEC).
 * @DRM_NPU_STATUS_BAD_ARGUMENTS: The firmware refuses the arguments or ranges (EINVAL).
 * @DRM_NPU_STATUS_NO_MEMORY: The program needs more than its reservation (ENOMEM).
 * @DRM_NPU_STATUS_STATE_LOST: A reset or a stopped job took the program's recurrent state.
 *	No job of the program runs until one's arguments reset the state (ESTALE).
 * @DRM_NPU_STATUS_FAILED: An operator failed on this job's data (EIO).
 * @DRM_NPU_STATUS_HUNG: It hung or crashed the device, which was reset (ETIMEDOUT).
 *	Fails the queue.
 * @DRM_NPU_STATUS_RESET: A reset that it did not cause came after it had begun to write
 *	(ECANCELED). It may be submitted again.
 * @DRM_NPU_STATUS_DEVICE_LOST: The device is gone, or no longer answers (ENODEV).
 */
enum drm_npu_status {
	DRM_NPU_STATUS_OK = 0,
	DRM_NPU_STATUS_CANCELLED = 1,
	DRM_NPU_STATUS_DEPENDENCY_FAILED = 2,
	DRM_NPU_STATUS_TIMEOUT = 3,
	DRM_NPU_STATUS_FAULT = 4,
	DRM_NPU_STATUS_BAD_PROGRAM = 5,
	DRM_NPU_STATUS_BAD_ARGUMENTS = 6,
	DRM_NPU_STATUS_NO_MEMORY = 7,
	DRM_NPU_STATUS_STATE_LOST = 8,
	DRM_NPU_STATUS_FAILED = 9,
	DRM_NPU_STATUS_HUNG = 32,
	DRM_NPU_STATUS_RESET = 33,
	DRM_NPU_STATUS_DEVICE_LOST = 34,
};

/**
 * struct drm_npu_queue_state - Argument of DRM_IOCTL_NPU_QUEUE_STATE.
 *
 * A failed queue refuses new work with ECANCELED until it is replaced. Jobs that
 * it had accepted still run, unless they depend on the one that failed.
 */
struct drm_npu_queue_state {
	/** @queue: The queue. */
	__u32 queue;
	/** @failure: Out: the &enum drm_npu_status that failed the queue, or 0. */
	__u32 failure;
	/** @submitted: Out: sequence number of its newest job. */
	__u64 submitted;
	/** @completed: Out: sequence number of its newest finished job. */
	__u64 completed;
};

/**
 * struct drm_npu_program_load - Argument of DRM_IOCTL_NPU_PROGRAM_LOAD.
 *
 * Copies an image, which the driver never parses, and queues a job in which the
 * firmware checks and prepares it. That job's result says whether the program is
 * usable; either way it stays loaded until it is unloaded. A loaded program has
 * its own scratch memory and recurrent state, and runs one job at a time, from
 * any of the client's queues.
 *
 * The client is charged @image_size + @memory_size: ENOMEM if that passes its
 * quota or the device is full. An image above the limit is E2BIG. Errors of the
 * queue are those of DRM_IOCTL_NPU_SUBMIT.
 */
struct drm_npu_program_load {
	/** @image: Address of the image. */
	__u64 image;
	/** @image_size: Its size in bytes, not 0. */
	__u64 image_size;
	/** @memory_size: Bytes of device memory to reserve for the prepared program. */
	__u64 memory_size;
	/** @queue: The queue that prepares it. */
	__u32 queue;
	/** @threads: Cores that its jobs should use; 0 leaves that to the device. */
	__u32 threads;
	/** @flags: Zero. */
	__u32 flags;
	/** @program: Out: the program's id, never 0. */
	__u32 program;
	/** @sequence: Out: sequence number of the preparing job. */
	__u64 sequence;
};

/**
 * struct drm_npu_program_unload - Argument of DRM_IOCTL_NPU_PROGRAM_UNLOAD.
 *
 * Jobs that are already queued still run, and the charge ends with the last.
 */
struct drm_npu_program_unload {
	/** @program: The program. */
	__u32 program;
	/** @pad: Zero. */
	__u32 pad;
};

#define DRM_NPU_RANGE_READ		(1 << 0)
#define DRM_NPU_RANGE_WRITE		(1 << 1) /* EACCES on a read-only buffer */

/**
 * struct drm_npu_range - Bytes of a buffer that a job may reach.
 *
 * An empty range, one that passes the buffer's end, and a writable one that
 * overlaps any other range of the job are EINVAL. The driver holds the buffer
 * until the job ends.
 */
struct drm_npu_range {
	/** @handle: The buffer. */
	__u32 handle;
	/** @flags: DRM_NPU_RANGE_*, at least one. */
	__u32 flags;
	/** @offset: First byte; any alignment. */
	__u64 offset;
	/** @size: Number of bytes. */
	__u64 size;
};

/* Signal the syncobj when the job ends. Without this flag, the job waits for it. */
#define DRM_NPU_SYNC_SIGNAL		(1 << 0)
/* The handle is a sync_file descriptor to wait for, and the point is 0. */
#define DRM_NPU_SYNC_FILE		(1 << 1)

/**
 * struct drm_npu_sync - A fence that a job waits for or signals.
 *
 * The fence to wait for must exist (EINVAL otherwise), or come from an earlier
 * job of the same submit. If it carries an error, the job ends with
 * DRM_NPU_STATUS_DEPENDENCY_FAILED; a timeline forgets the errors of points that
 * later points have passed. To poll for a job, signal a syncobj and export it as
 * a sync_file, or use DRM_IOCTL_SYNCOBJ_EVENTFD.
 */
struct drm_npu_sync {
	/** @handle: A syncobj, or a descriptor with DRM_NPU_SYNC_FILE. */
	__u32 handle;
	/** @flags: DRM_NPU_SYNC_*, at most one. */
	__u32 flags;
	/** @point: A timeline point, or 0 for a binary syncobj. */
	__u64 point;
};

/* Run a program on the ranges, as the arguments describe. */
#define DRM_NPU_JOB_RUN			0
/* Touch no memory, and occupy the device for busy_us. Ranges still order the job. */
#define DRM_NPU_JOB_NOP			1
/* Copy range 0 (readable) to range 1 (writable), which has the same size. */
#define DRM_NPU_JOB_COPY		2

/* Do not run if the job before this one on the queue did not succeed. */
#define DRM_NPU_JOB_AFTER_PREVIOUS	(1 << 0)
/* Do not wait for the fences already on the job's buffers. */
#define DRM_NPU_JOB_NO_IMPLICIT_WAIT	(1 << 1)

/**
 * struct drm_npu_job - One job.
 *
 * A job waits for earlier writers of its buffers, and for earlier readers of the
 * buffers that it writes, in any driver, and adds its own fence to each. These
 * implicit fences order work and carry no errors.
 *
 * A count or size above its limit is E2BIG.
 */
struct drm_npu_job {
	/** @type: DRM_NPU_JOB_RUN, DRM_NPU_JOB_NOP or DRM_NPU_JOB_COPY. */
	__u32 type;
	/** @flags: DRM_NPU_JOB_AFTER_PREVIOUS, DRM_NPU_JOB_NO_IMPLICIT_WAIT. */
	__u32 flags;
	/** @program: The program of DRM_NPU_JOB_RUN; otherwise 0. */
	__u32 program;
	/**
	 * @timeout_us: Execution time allowed, waiting excluded; 0 for the default.
	 * EINVAL above &drm_npu_limits.max_timeout_us.
	 */
	__u32 timeout_us;
	/** @ranges: Array of &struct drm_npu_range. */
	struct drm_npu_array ranges;
	/** @syncs: Array of &struct drm_npu_sync. */
	struct drm_npu_array syncs;
	/** @arguments: Address of bytes for the firmware, copied during the call. */
	__u64 arguments;
	/** @arguments_size: Their number; 0 unless the type is DRM_NPU_JOB_RUN. */
	__u32 arguments_size;
	/** @busy_us: Execution time of DRM_NPU_JOB_NOP; otherwise 0. */
	__u32 busy_us;
};

/**
 * struct drm_npu_submit - Argument of DRM_IOCTL_NPU_SUBMIT.
 *
 * Queues all the jobs or none, and does not wait. EBUSY: the queue has no room
 * until a job ends. ECANCELED: the queue has failed. EPERM: the program or the
 * client is banned for causing resets. EOPNOTSUPP: the device lacks the job type.
 */
struct drm_npu_submit {
	/** @queue: The queue. */
	__u32 queue;
	/** @flags: Zero. */
	__u32 flags;
	/** @jobs: Array of &struct drm_npu_job, not empty. */
	struct drm_npu_array jobs;
	/** @sequence: Out: sequence number of the first job; the others follow it. */
	__u64 sequence;
};

/** struct drm_npu_result - What became of a job. Times of day are CLOCK_MONOTONIC. */
struct drm_npu_result {
	/** @status: An &enum drm_npu_status. */
	__u32 status;
	/** @restarts: How often a reset made the job start again. */
	__u32 restarts;
	/** @submit_ns: When it was submitted. */
	__u64 submit_ns;
	/** @start_ns: When it began: @end_ns less the time that the device reports. */
	__u64 start_ns;
	/** @end_ns: When the driver learnt of its end. */
	__u64 end_ns;
	/** @device_wait_ns: From the device first seeing it to its start, by the device's clock. */
	__u64 device_wait_ns;
	/** @transfer_ns: Time spent moving and converting inputs and outputs. */
	__u64 transfer_ns;
	/** @compute_ns: The rest of its execution time. */
	__u64 compute_ns;
};

/* No message is longer, its NUL included. */
#define DRM_NPU_MESSAGE_SIZE		208

/**
 * struct drm_npu_wait - Argument of DRM_IOCTL_NPU_WAIT.
 *
 * Waits for a job and returns its result: the call succeeds however the job
 * ended. ETIME: the deadline came first.
 * EINVAL: no such job was submitted. ESTALE: &drm_npu_limits.kept_results later
 * jobs have ended, and the result is forgotten.
 */
struct drm_npu_wait {
	/** @queue: The queue. */
	__u32 queue;
	/** @message_size: Bytes at @message; 0 if no message is wanted. */
	__u32 message_size;
	/** @sequence: The job. */
	__u64 sequence;
	/** @deadline_ns: Absolute CLOCK_MONOTONIC time; 0 polls, INT64_MAX waits for ever. */
	__s64 deadline_ns;
	/**
	 * @message: Address for the firmware's reason, in printable ASCII with a NUL.
	 * Written only if the job did not succeed, and possibly empty.
	 */
	__u64 message;
	/** @result: Out: the result. */
	struct drm_npu_result result;
};

/**
 * struct drm_npu_cancel - Argument of DRM_IOCTL_NPU_CANCEL.
 *
 * Asks that a job be stopped, and does not wait. The job no longer waits for its
 * fences and ends in its turn; its result says whether the request came in time.
 * Cancelling a finished job does nothing. EINVAL: no such job was submitted.
 */
struct drm_npu_cancel {
	/** @queue: The queue. */
	__u32 queue;
	/** @pad: Zero. */
	__u32 pad;
	/** @sequence: The job. */
	__u64 sequence;
};

/**
 * struct drm_npu_ping - Argument of DRM_IOCTL_NPU_PING.
 *
 * Rings the doorbell and sleeps until the device's interrupt, with no job: the
 * floor under every job's latency. ETIMEDOUT: the device did not answer.
 * EBUSY: it is being reset.
 */
struct drm_npu_ping {
	/** @flags: Zero. */
	__u32 flags;
	/** @pad: Zero. */
	__u32 pad;
	/** @round_trip_ns: Out: from the doorbell until the caller ran again. */
	__u64 round_trip_ns;
};

#define DRM_IOCTL_NPU(access, name, type) \
	DRM_##access(DRM_COMMAND_BASE + DRM_NPU_##name, struct drm_npu_##type)

#define DRM_IOCTL_NPU_QUERY		DRM_IOCTL_NPU(IOWR, QUERY, query)
#define DRM_IOCTL_NPU_BO_CREATE		DRM_IOCTL_NPU(IOWR, BO_CREATE, bo_create)
#define DRM_IOCTL_NPU_BO_INFO		DRM_IOCTL_NPU(IOWR, BO_INFO, bo_info)
#define DRM_IOCTL_NPU_QUEUE_CREATE	DRM_IOCTL_NPU(IOWR, QUEUE_CREATE, queue_create)
#define DRM_IOCTL_NPU_QUEUE_DESTROY	DRM_IOCTL_NPU(IOW, QUEUE_DESTROY, queue_destroy)
#define DRM_IOCTL_NPU_QUEUE_STATE	DRM_IOCTL_NPU(IOWR, QUEUE_STATE, queue_state)
#define DRM_IOCTL_NPU_PROGRAM_LOAD	DRM_IOCTL_NPU(IOWR, PROGRAM_LOAD, program_load)
#define DRM_IOCTL_NPU_PROGRAM_UNLOAD	DRM_IOCTL_NPU(IOW, PROGRAM_UNLOAD, program_unload)
#define DRM_IOCTL_NPU_SUBMIT		DRM_IOCTL_NPU(IOWR, SUBMIT, submit)
#define DRM_IOCTL_NPU_WAIT		DRM_IOCTL_NPU(IOWR, WAIT, wait)
#define DRM_IOCTL_NPU_CANCEL		DRM_IOCTL_NPU(IOW, CANCEL, cancel)
#define DRM_IOCTL_NPU_PING		DRM_IOCTL_NPU(IOWR, PING, ping)

#if defined(__cplusplus)
}
#endif

#endif /* _UAPI_NPU_ACCEL_H_ */
