// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include <drm/npu_accel.h>

#include "base/mapping.h"
#include "base/unique_fd.h"
#include "userspace/runtime/waiting.h"

namespace npu::runtime {

// An object of the driver, which goes when its last owner does.
using Handle = std::shared_ptr<const uint32_t>;

struct MappedBuffer {
  Handle handle;
  Mapping mapping;
};

// An open /dev/accel node of npu.ko. It must outlive the handles that it gives out.
class Node {
 public:
  explicit Node(std::string path);

  const std::string& path() const { return path_; }
  const std::string& driver_version() const { return driver_version_; }
  const drm_npu_device_info& description() const { return description_; }
  const drm_npu_limits& limits() const { return limits_; }

  MappedBuffer create_buffer(uint64_t size);
  Handle import_buffer(int dma_buf);
  UniqueFd export_buffer(uint32_t handle) const;
  Handle create_queue(uint32_t priority) const;
  Handle create_syncobj() const;
  // Fills in the load's sequence number.
  Handle load_program(drm_npu_program_load& load) const;

  // False if the queue has failed and must be replaced.
  bool submit(drm_npu_submit& submit) const;
  // Fails unless the job succeeded.
  Waited wait(uint32_t queue, uint64_t sequence, Deadline deadline, int64_t timeout_ns,
              drm_npu_result& result) const;
  // Until the job has ended, in whatever way.
  void outlast(uint32_t queue, uint64_t sequence) const;
  void cancel(uint32_t queue, uint64_t sequence) const;

 private:
  // Returns errno, or 0.
  int call(unsigned long request, void* argument) const;
  void check(int error, const char* action) const;
  void check_driver();
  void query(uint32_t type, void* answer, uint32_t size) const;
  Handle share_buffer(std::unique_lock<std::mutex> lock, uint32_t handle);

  std::string path_;
  UniqueFd fd_;
  std::string driver_version_;
  drm_npu_device_info description_{};
  drm_npu_limits limits_{};

  // Importing a buffer that the file already has gives the same handle, which one close ends.
  std::mutex buffers_mutex_;
  std::map<uint32_t, int> buffer_owners_;
};

}  // namespace npu::runtime
