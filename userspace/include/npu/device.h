// SPDX-License-Identifier: MIT
#ifndef NPU_DEVICE_H
#define NPU_DEVICE_H

#include <npu/status.h>

typedef struct npu_device npu_device;

typedef struct npu_device_name {
  char text[64];
} npu_device_name;

// The nodes that npu.ko drives, then "embedded". It counts all, and writes as many as fit.
NPU_API npu_status npu_list_devices(npu_device_name* out_names, size_t capacity, size_t* out_count);

// `name` is "embedded" or a node such as "/dev/accel/accel0". NULL means $NPU_DEVICE, or else the
// first that is listed. Each opening of "embedded" makes a device of its own.
NPU_API npu_status npu_device_open(const char* name, npu_device** out_device);
NPU_API void npu_device_destroy(npu_device* device);

enum {
  // Jobs use plain memory where it is. Without this it is copied once each way.
  NPU_CAPABILITY_MEMORY_IN_PLACE = 1 << 0,
  // An urgent job interrupts a running one.
  NPU_CAPABILITY_PREEMPTION = 1 << 1,
  // npu_device_inject() works.
  NPU_CAPABILITY_INJECTION = 1 << 2,
  // npu_buffer_export() gives a dma-buf. Without this it gives a memfd.
  NPU_CAPABILITY_DMA_BUF_EXPORT = 1 << 3,
};

typedef struct npu_device_info {
  uint32_t struct_size;
  uint32_t capabilities;
  const char* name;
  // "embedded", "pci" or "local".
  const char* transport;
  // The instruction set that the firmware runs on.
  const char* isa;
  const char* firmware_version;
  // Empty for the embedded device.
  const char* driver_version;
  // The newest .npu format that the device runs.
  uint32_t program_version;
  uint32_t cores;
  uint32_t preferred_block;
  // The unfinished jobs that one session may have.
  uint32_t queue_depth;
  uint64_t memory_size;
  int64_t default_timeout_ns;
  int64_t max_timeout_ns;
} npu_device_info;

// NULL only for a NULL device.
NPU_API const npu_device_info* npu_device_get_info(const npu_device* device);

// Multiply-accumulates a second, of all cores together.
typedef struct npu_peak_rate {
  uint32_t struct_size;
  uint64_t int8_macs_per_second;
  uint64_t float_macs_per_second;
} npu_peak_rate;

// The embedded device measures this, which takes a few milliseconds.
NPU_API npu_status npu_device_peak_rate(const npu_device* device, npu_peak_rate* out_rate);

// What has been made through one npu_device and still exists.
typedef struct npu_usage {
  uint32_t struct_size;
  uint32_t sessions;
  uint32_t buffers;
  uint64_t session_bytes;
  uint64_t buffer_bytes;
} npu_usage;

NPU_API npu_status npu_device_usage(const npu_device* device, npu_usage* out_usage);

typedef enum npu_injection {
  NPU_INJECT_TIMEOUT = 1,  // the next job fails with NPU_TIMEOUT
  NPU_INJECT_FAULT = 2,    // the next job fails with NPU_DEVICE_FAULT
  // The next job fails with NPU_CANCELLED, and every session loses its recurrent state.
  NPU_INJECT_RESET = 3,
} npu_injection;

// For testing an application's error paths, on the embedded device.
NPU_API npu_status npu_device_inject(npu_device* device, npu_injection injection);

// Memory that its device reaches with no copy. To another device it is plain memory.
typedef struct npu_buffer npu_buffer;

enum { NPU_BUFFER_EXPORTABLE = 1 << 0 };

// Zeroed, and aligned to a page.
NPU_API npu_status npu_buffer_create(npu_device* device, uint64_t size, uint32_t flags,
                                     npu_buffer** out_buffer);
// All of a dma-buf, whose fences jobs wait for. The caller keeps `fd`. A memfd or a file works
// too, as plain memory, and must not shrink. One that is not open for writing serves inputs only.
NPU_API npu_status npu_buffer_import(npu_device* device, int fd, npu_buffer** out_buffer);
// A new descriptor, which the caller closes. The buffer must be NPU_BUFFER_EXPORTABLE or imported.
NPU_API npu_status npu_buffer_export(const npu_buffer* buffer, int* out_fd);
NPU_API void npu_buffer_destroy(npu_buffer* buffer);

// NULL for a dma-buf that the CPU cannot map.
NPU_API void* npu_buffer_data(const npu_buffer* buffer);
NPU_API uint64_t npu_buffer_size(const npu_buffer* buffer);

#endif
