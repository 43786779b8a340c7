/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
#ifndef _UAPI_NPU_DEVICE_H_
#define _UAPI_NPU_DEVICE_H_

#include <linux/ioctl.h>
#include <linux/types.h>

/**
 * DOC: The device contract
 *
 * A device is NPU_SHARED_SIZE bytes of shared memory, two doorbells, one
 * interrupt, and access to system memory by bus address. Its supervisor owns
 * &struct npu_control at offset 0, and starts and stops a worker. The worker runs
 * commands, and maps only &struct npu_work at NPU_WORK_OFFSET.
 *
 * Everything is little-endian. Each field has one writer, so nothing needs an
 * atomic read-modify-write. A counter is stored with release order after what it
 * publishes, and loaded with acquire order. Counters wrap. Neither side trusts
 * the other: copy a value once, then check and use the copy. Reserved fields are
 * written as zero and ignored.
 *
 * A doorbell or an interrupt only says "look again". Spurious ones are harmless
 * and several may be merged, but none may be left out.
 */

#define NPU_MAGIC			0x454349564455504eULL /* "NPUDVICE" */
#define NPU_CONTRACT_MAJOR		1 /* The driver refuses any other. */
#define NPU_CONTRACT_MINOR		0

#define NPU_SHARED_SIZE			0x800000
#define NPU_WORK_OFFSET			0x10000

#define NPU_DOORBELL_WORKER		0
#define NPU_DOORBELL_SUPERVISOR		1
#define NPU_DOORBELL_COUNT		2

#define NPU_RING_COUNT			512
#define NPU_RING_DEPTH			32
#define NPU_PROGRAM_SLOTS		1024
#define NPU_MAX_RANGES			256
#define NPU_MAX_ARGUMENTS_SIZE		0x8000
#define NPU_MAX_IMAGE_SIZE		0x80000000ULL
#define NPU_MAX_TIMEOUT_US		60000000
#define NPU_MESSAGE_SIZE		208

/* The bit of a generation that asks for a running worker. */
#define NPU_GENERATION_RUN		1

/**
 * struct npu_control - The supervisor's page.
 *
 * The supervisor fills in the first four fields before the driver can see the
 * device, and starts no worker until asked. At its doorbell, if @request differs
 * from @acknowledged, it ends any worker and waits until that can no longer reach
 * memory; starts a new one if @request has NPU_GENERATION_RUN; copies @request
 * to @acknowledged; and interrupts.
 *
 * The supervisor never writes &struct npu_work. A reset is two requests: the
 * driver stops the worker, reads how far each ring got, zeroes the rings' counters
 * and &struct npu_worker_state, and starts another.
 */
struct npu_control {
	/** @magic: NPU_MAGIC. */
	__le64 magic;
	/** @major: NPU_CONTRACT_MAJOR. */
	__le32 major;
	/** @minor: NPU_CONTRACT_MINOR. */
	__le32 minor;
	/** @doorbell_peer: PCI: the ivshmem peer id whose vectors are the doorbells. */
	__le32 doorbell_peer;
	/** @request: Driver: the generation that it wants. */
	__le32 request;
	/** @acknowledged: Supervisor: the last request carried out. */
	__le32 acknowledged;
	/** @crashed: Supervisor: the generation whose worker ended unasked. Interrupts. */
	__le32 crashed;
};

#define NPU_CAPABILITY_COPY		(1 << 0) /* NPU_OPCODE_COPY works. */
#define NPU_CAPABILITY_PREEMPTION	(1 << 1) /* Commands are time-sliced. */

/** struct npu_identity - What the worker says of itself, the same in each generation. */
struct npu_identity {
	/** @capabilities: NPU_CAPABILITY_*. The driver ignores bits that it does not know. */
	__le64 capabilities;
	/** @memory_size: Bytes of device memory for all programs. */
	__le64 memory_size;
	/** @int8_macs_per_second: Peak 8-bit rate of all cores together. */
	__le64 int8_macs_per_second;
	/** @float_macs_per_second: Peak float32 rate of all cores together. */
	__le64 float_macs_per_second;
	/** @cores: Threads that one command can use. */
	__le32 cores;
	/** @preferred_block: Channel block of the device's own tensor layout. */
	__le32 preferred_block;
	/** @program_version: Newest program format accepted. */
	__le32 program_version;
	/** @reserved: Zero. */
	__le32 reserved[5];
	/** @isa: The instruction set's name, NUL-padded. */
	char isa[32];
	/** @firmware_version: The firmware's release, NUL-padded. */
	char firmware_version[32];
};

/**
 * DOC: Page tables
 *
 * Commands name memory by device address. Three levels of tables, each one page
 * of 512 little-endian 64-bit entries, turn that into a bus address: bits 38-30
 * index the root, bits 29-21 the middle table and bits 20-12 the last. An entry
 * is a bus address and NPU_PTE_* bits; NPU_PTE_WRITABLE counts only in the last
 * table. What a command names stays mapped until it completes. The device keeps
 * no translation beyond a command, and never writes a table.
 */
#define NPU_PAGE_SHIFT			12
#define NPU_PAGE_SIZE			(1ULL << NPU_PAGE_SHIFT)
#define NPU_TABLE_SHIFT			9
#define NPU_TABLE_ENTRIES		(1U << NPU_TABLE_SHIFT)
#define NPU_TABLE_LEVELS		3
#define NPU_ADDRESS_BITS		(NPU_PAGE_SHIFT + NPU_TABLE_LEVELS * NPU_TABLE_SHIFT)
#define NPU_PTE_VALID			(1ULL << 0)
#define NPU_PTE_WRITABLE		(1ULL << 1)
#define NPU_PTE_ADDRESS_MASK		(~(NPU_PAGE_SIZE - 1))

/**
 * struct npu_program_slot - A loaded program. Written by the driver.
 *
 * The worker keeps at most one prepared program for each slot, with the @id that
 * it had. When &npu_work.unloads changes it drops those whose @id no longer
 * matches, and it does so before it prepares another. A slot does not change
 * while a command names it.
 */
struct npu_program_slot {
	/** @id: Different for every load; 0 for an empty slot. */
	__le64 id;
	/** @image: Device address of the image, in the space of the command that names it. */
	__le64 image;
	/** @image_size: Its size, at most NPU_MAX_IMAGE_SIZE. */
	__le64 image_size;
	/** @memory_size: Device memory that it may take, beyond a copy of the image. */
	__le64 memory_size;
	/** @threads: Cores to use; 0 leaves that to the device. Only a hint. */
	__le32 threads;
	/** @reserved: Zero. */
	__le32 reserved[3];
};

#define NPU_RANGE_READ			(1 << 0)
#define NPU_RANGE_WRITE			(1 << 1)

/** struct npu_range - Memory that a command may reach. Any other access is refused. */
struct npu_range {
	/** @address: Device address of the first byte; any alignment. */
	__le64 address;
	/** @size: Number of bytes. */
	__le64 size;
	/** @flags: NPU_RANGE_*. */
	__le32 flags;
	/** @reserved: Zero. */
	__le32 reserved;
};

/* Occupy the device for busy_us of execution time, yielding as any command does. */
#define NPU_OPCODE_NOP			0
/* Copy range 0 to range 1, which has the same size. */
#define NPU_OPCODE_COPY			1
/* Check and prepare the program, unless that is already done. */
#define NPU_OPCODE_PREPARE		2
/*
 * Run the program. If the worker does not hold it, as after a reset, it prepares
 * it first; that has NPU_MAX_TIMEOUT_US of its own. Commands that name one program
 * exclude each other from start to end.
 */
#define NPU_OPCODE_RUN			3

/* End with NPU_STATUS_DEPENDENCY_FAILED if this ring's previous command did not succeed. */
#define NPU_COMMAND_AFTER_PREVIOUS	(1 << 0)
/*
 * The program has run before. If this command has to prepare it, it has recurrent
 * state, and the arguments do not reset that, the state is lost. So is that of a
 * command which is stopped midway.
 */
#define NPU_COMMAND_HAS_RUN		(1 << 1)
/* For tests: on starting the command, set the ring's activity and stop for ever. */
#define NPU_COMMAND_INJECT_HANG		(1 << 2)

#define NPU_PRIORITY_LOW		0
#define NPU_PRIORITY_NORMAL		1
#define NPU_PRIORITY_HIGH		2
#define NPU_PRIORITY_COUNT		3

/*
 * Each busy priority gets at least 1 / NPU_SHARE_DIVISOR of the device, its clients
 * get equal shares of that, and a client's rings take turns.
 */
#define NPU_SHARE_DIVISOR		256

#define NPU_STATUS_OK			0
#define NPU_STATUS_CANCELLED		1 /* Only ever asked for through abort. */
#define NPU_STATUS_DEPENDENCY_FAILED	2
#define NPU_STATUS_TIMEOUT		3 /* Its execution time passed timeout_us. */
#define NPU_STATUS_FAULT		4 /* A translation or a bus access failed. */
#define NPU_STATUS_BAD_PROGRAM		5
#define NPU_STATUS_BAD_ARGUMENTS	6 /* Also any malformed command. */
#define NPU_STATUS_NO_MEMORY		7
#define NPU_STATUS_STATE_LOST		8 /* Until a command's arguments reset the state. */
#define NPU_STATUS_FAILED		9 /* An operator failed on the data. */
#define NPU_STATUS_COUNT		10

/** struct npu_command - One unit of work. Written by the driver. */
struct npu_command {
	/** @opcode: NPU_OPCODE_*. */
	__le32 opcode;
	/** @flags: NPU_COMMAND_*. */
	__le32 flags;
	/**
	 * @abort: 0, or the NPU_STATUS_* with which to end the command at once. The
	 * only field that may change once published, and a doorbell follows. The
	 * worker reads it for the oldest command of every ring whenever it yields.
	 */
	__le32 abort;
	/** @priority: NPU_PRIORITY_*. */
	__le32 priority;
	/** @client: The owner. Clients of one priority get equal shares. */
	__le64 client;
	/** @page_table: Bus address of the root table of the client's address space. */
	__le64 page_table;
	/**
	 * @payload: Device address, 8-byte aligned, of @range_count &struct npu_range
	 * followed by @arguments_size bytes. Read for every opcode, unless both are 0.
	 */
	__le64 payload;
	/** @range_count: At most NPU_MAX_RANGES. */
	__le32 range_count;
	/** @arguments_size: At most NPU_MAX_ARGUMENTS_SIZE. */
	__le32 arguments_size;
	/** @program: Index in &npu_work.programs, to prepare or to run. */
	__le32 program;
	/** @timeout_us: Execution time allowed, 1 to NPU_MAX_TIMEOUT_US. */
	__le32 timeout_us;
	/** @busy_us: Execution time of NPU_OPCODE_NOP. */
	__le32 busy_us;
	/** @reserved: Zero. */
	__le32 reserved;
};

/** struct npu_completion - How a command ended. Written by the worker, by its own clock. */
struct npu_completion {
	/** @status: NPU_STATUS_*. */
	__le32 status;
	/** @reserved: Zero. */
	__le32 reserved;
	/** @wait_ns: From first seeing the command to starting it. */
	__le64 wait_ns;
	/** @elapsed_ns: From its start to its end, other commands' slices included. */
	__le64 elapsed_ns;
	/** @transfer_ns: Execution time spent on inputs and outputs. */
	__le64 transfer_ns;
	/** @compute_ns: The rest of its execution time. */
	__le64 compute_ns;
	/** @fault_address: With NPU_STATUS_FAULT, the device address at fault. */
	__le64 fault_address;
	/** @message: Unless the status is NPU_STATUS_OK, the reason: NUL-terminated text. */
	char message[NPU_MESSAGE_SIZE];
};

#define NPU_ACTIVITY_NONE		0 /* Idle, waiting or preempted. */
#define NPU_ACTIVITY_PREPARING		1
#define NPU_ACTIVITY_RUNNING		2

/**
 * struct npu_ring - The commands of one queue, which run and complete in order.
 *
 * Command number N, counted from 0 in each generation, uses element
 * N % NPU_RING_DEPTH of both arrays. Rings need no setting up: one with
 * @submitted != @completed has work. The worker ignores a ring on which the two
 * are more than NPU_RING_DEPTH apart.
 */
struct npu_ring {
	/** @submitted: Driver: commands published. */
	__le32 submitted;
	/** @driver_reserved: Zero. */
	__le32 driver_reserved[15];
	/** @completed: Worker: commands completed. An interrupt follows. */
	__le32 completed;
	/**
	 * @activity: Worker: NPU_ACTIVITY_*, set only during a slice of this ring's
	 * oldest command. If the worker hangs or crashes, that command is blamed.
	 */
	__le32 activity;
	/**
	 * @writing: Worker: set to N + 1 before command N first writes to a range.
	 * After a reset, only commands that never got that far are run again.
	 */
	__le32 writing;
	/** @worker_reserved: Zero. */
	__le32 worker_reserved[13];
	/** @commands: Driver. */
	struct npu_command commands[NPU_RING_DEPTH];
	/** @completions: Worker. */
	struct npu_completion completions[NPU_RING_DEPTH];
};

/** struct npu_worker_state - The worker's fields outside the rings. */
struct npu_worker_state {
	/** @ready: The worker's generation, stored once the identity is written. Interrupts. */
	__le32 ready;
	/**
	 * @awake: Nonzero promises another look at all that the driver writes, so
	 * the driver may skip the doorbell. Before sleeping the worker stores 0,
	 * issues a full barrier and looks once more.
	 */
	__le32 awake;
	/**
	 * @heartbeat: Changes at every yield, about every 500 us, while any ring has
	 * work. The driver resets a device on which it stands still.
	 */
	__le32 heartbeat;
	/** @pong: The last &npu_work.ping seen. Interrupts. */
	__le32 pong;
	/** @pong_value: The 8 bytes at &npu_work.ping_address, or 0; stored before @pong. */
	__le64 pong_value;
	/** @reserved: Zero. */
	__le64 reserved[5];
};

/** struct npu_work - All that the worker shares with the driver. */
struct npu_work {
	/** @identity: Worker. */
	struct npu_identity identity;
	/** @worker: Worker. */
	struct npu_worker_state worker;
	/** @ping: Driver: when it differs from the pong, the worker answers at its next yield. */
	__le32 ping;
	/** @unloads: Driver: changes after a program slot is emptied. A doorbell follows. */
	__le32 unloads;
	/** @ping_address: Driver: 0, or a bus address to read for the ping, to prove DMA. */
	__le64 ping_address;
	/** @rings_in_use: Driver: rings from this index on have no work. Stored before theirs. */
	__le32 rings_in_use;
	/** @reserved: Zero. */
	__le32 reserved[11];
	/** @programs: Driver. Kept across resets. */
	struct npu_program_slot programs[NPU_PROGRAM_SLOTS];
	/** @rings: One for each queue. */
	struct npu_ring rings[NPU_RING_COUNT];
};

/**
 * DOC: The PCI transport
 *
 * The device is an ivshmem-doorbell with NPU_DOORBELL_COUNT vectors. BAR 2 is the
 * shared memory. The driver rings a doorbell by writing
 * &npu_control.doorbell_peer << 16 | NPU_DOORBELL_* to NPU_PCI_DOORBELL in BAR 0.
 * The interrupt is MSI-X vector 0. Bus addresses are guest-physical.
 */
#define NPU_PCI_VENDOR			0x1af4
#define NPU_PCI_DEVICE			0x1110
#define NPU_PCI_REGISTER_BAR		0
#define NPU_PCI_SHARED_BAR		2
#define NPU_PCI_DOORBELL		0x0c

/**
 * DOC: The local transport
 *
 * A service with CAP_SYS_ADMIN opens /dev/npu-control, and needs no privilege after
 * that. Each open file is one device. The service maps the shared memory (MAP_SHARED,
 * any part of offsets 0 to NPU_SHARED_SIZE), fills in &struct npu_control, calls
 * NPU_LOCAL_IOCTL_START and then answers its doorbell. The file polls readable
 * from each change of the device's status, such as the end of the probe, until
 * NPU_LOCAL_IOCTL_STATUS has read it. The device is removed when the last
 * descriptor and mapping are gone.
 *
 * Bus address A is the byte at file offset NPU_LOCAL_MEMORY_OFFSET + A, below
 * NPU_LOCAL_MEMORY_SIZE; map that window with MAP_SHARED. Only what the driver
 * has mapped for the device is there, and any other access raises SIGBUS. A
 * mapping of the window works only in the generation in which it was made, and is
 * not inherited by fork(): each worker makes its own, then closes the file.
 */
#define NPU_LOCAL_NODE_NAME		"npu-control"
#define NPU_LOCAL_MEMORY_OFFSET		(1ULL << 32)
#define NPU_LOCAL_MEMORY_SIZE		(1ULL << 38)

/** struct npu_local_start - Argument of NPU_LOCAL_IOCTL_START; EBUSY the second time. */
struct npu_local_start {
	/** @doorbells: Eventfds that the driver signals, indexed by NPU_DOORBELL_*. */
	__s32 doorbells[NPU_DOORBELL_COUNT];
	/** @interrupt: An eventfd that the service writes to interrupt, and never reads. */
	__s32 interrupt;
	/** @flags: Zero. */
	__u32 flags;
};

/** struct npu_local_status - Result of NPU_LOCAL_IOCTL_STATUS. */
struct npu_local_status {
	/**
	 * @error: 0; EINPROGRESS before the probe has ended; ETIMEDOUT once the driver
	 * has given the device up; ENODEV while it is unbound; or the probe's errno.
	 */
	__u32 error;
	/** @minor: With no error, the N of /dev/accel/accelN. */
	__u32 minor;
};

#define NPU_LOCAL_IOCTL_START		_IOW('N', 0xe0, struct npu_local_start)
#define NPU_LOCAL_IOCTL_STATUS		_IOR('N', 0xe1, struct npu_local_status)

#endif /* _UAPI_NPU_DEVICE_H_ */
