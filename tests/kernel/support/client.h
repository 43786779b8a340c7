// SPDX-License-Identifier: MIT
#pragma once

#include <drm/npu_accel.h>
#include <fcntl.h>
#include <xf86drm.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/mapping.h"
#include "base/unique_fd.h"

// The ioctls, for tests. A function that ends in "error" returns an errno or 0; the others throw.
namespace npu::test {

inline constexpr uint64_t kPage = 4096;
// How long anything may take, on an emulated CPU of a busy host.
inline constexpr int kPatienceSeconds = 90;

int64_t now_ns();
int64_t patient_deadline();

inline uint64_t address_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

template <class Element>
drm_npu_array array_of(const std::vector<Element>& elements) {
  return {address_of(elements.data()), static_cast<uint32_t>(elements.size()), sizeof(Element)};
}

template <class Argument>
int ioctl_error(int fd, unsigned long request, Argument argument) {
  return drmIoctl(fd, request, &argument) == 0 ? 0 : errno;
}

// Returns the argument as the kernel left it.
template <class Argument>
Argument call(int fd, unsigned long request, Argument argument) {
  if (drmIoctl(fd, request, &argument) != 0) fail_errno("ioctl {:#x}", request);
  return argument;
}

// Fills memory with bytes that depend on `seed` and on their position, and recognises them.
void fill(std::span<std::byte> bytes, uint32_t seed);
bool holds(std::span<const std::byte> bytes, uint32_t seed);
bool is_zero(std::span<const std::byte> bytes);

// Its handle lasts until it is closed, or its client is.
struct Buffer {
  uint32_t handle = 0;
  uint32_t flags = 0;
  uint64_t size = 0;
  uint64_t mmap_offset = 0;
  Mapping mapping;  // empty for an import

  std::span<std::byte> bytes() const { return mapping.bytes(); }
  drm_npu_range read() const { return {handle, DRM_NPU_RANGE_READ, 0, size}; }
  drm_npu_range write() const { return {handle, DRM_NPU_RANGE_WRITE, 0, size}; }
};

struct Job {
  drm_npu_job fields{};  // its arrays and arguments are filled in from the members below
  std::vector<drm_npu_range> ranges;
  std::vector<drm_npu_sync> syncs;
  std::vector<std::byte> arguments;

  static Job nop(uint32_t busy_us = 0);
  // Occupies the device until it is cancelled.
  static Job endless();
  static Job copy(drm_npu_range from, drm_npu_range to);

  Job& with_flags(uint32_t flags);
  Job& with_timeout(uint32_t microseconds);
  Job& using_range(drm_npu_range range);
  Job& after(uint32_t syncobj, uint64_t point = 0);
  Job& after_file(int sync_file);
  Job& signalling(uint32_t syncobj, uint64_t point = 0);

  // Points into this job.
  drm_npu_job describe() const;
};

// Borrows its client's file.
struct Queue {
  int fd = -1;
  uint32_t id = 0;

  // Return the first job's sequence number.
  uint64_t submit(const Job& job) const { return submit_all({job}); }
  uint64_t submit_all(const std::vector<Job>& jobs) const;
  int submit_error(const Job& job) const { return submit_all_error({job}); }
  int submit_all_error(const std::vector<Job>& jobs) const;

  drm_npu_result wait(uint64_t sequence) const;
  uint32_t status(uint64_t sequence) const { return wait(sequence).status; }
  std::string message(uint64_t sequence) const;
  // Submits, waits, and returns the status.
  uint32_t run(const Job& job) const { return status(submit(job)); }
  // Whether the job has still not ended a moment from now.
  bool stays_pending(uint64_t sequence) const;

  void cancel(uint64_t sequence) const;
  drm_npu_queue_state state() const;
  void destroy() const;
};

// One open file of the device.
class Client {
 public:
  explicit Client(int device_number = 0);

  int fd() const { return file_.get(); }
  void close() { file_ = UniqueFd(); }

  drm_npu_device_info device() const;
  drm_npu_limits limits() const;
  drm_npu_usage usage() const;

  Buffer create_buffer(uint64_t size = kPage, uint32_t flags = 0) const;
  Buffer filled_buffer(uint32_t seed, uint64_t size = kPage, uint32_t flags = 0) const;
  void close_buffer(uint32_t handle) const;
  UniqueFd export_buffer(const Buffer& buffer, uint32_t flags = DRM_RDWR | DRM_CLOEXEC) const;
  int import_error(int dma_buf) const;
  Buffer import_buffer(int dma_buf) const;

  Queue create_queue(uint32_t priority = DRM_NPU_PRIORITY_NORMAL) const;

  uint32_t create_syncobj(uint32_t flags = 0) const;
  UniqueFd export_sync_file(uint32_t syncobj) const;
  void import_sync_file(uint32_t syncobj, int sync_file) const;

  // Whether a copy on a new queue gives the right bytes.
  bool works() const;

 private:
  UniqueFd file_;
};

}  // namespace npu::test
