// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "firmware/program/job_arguments.h"
#include "userspace/runtime/job.h"
#include "userspace/runtime/kernel/node.h"

namespace npu::runtime {

// A job's bindings as the driver and the firmware take them. Plain memory, which the device cannot
// reach, goes through a staging buffer that is kept from job to job.
class Transfer {
 public:
  Transfer(Node& node, Job& job);

  // Called whenever the bindings have changed.
  void plan();
  void copy_in() const;
  void copy_out() const;

  uint64_t bytes_copied() const { return bytes_copied_; }
  std::span<const drm_npu_range> ranges() const { return ranges_; }
  // The result lasts until the next call.
  std::span<const std::byte> encode(bool reset_state);

 private:
  // Bytes of the caller's that have a twin in the staging buffer.
  struct Copy {
    std::byte* data;
    uint64_t size;
    uint64_t offset;
    bool output;
  };

  void stage(std::byte* data, uint64_t size, bool output);

  Node& node_;
  Job& job_;
  MappedBuffer staging_;
  uint64_t staged_bytes_ = 0;
  uint64_t bytes_copied_ = 0;
  std::vector<Copy> copies_;
  std::vector<drm_npu_range> ranges_;
  std::vector<RangeBinding> bindings_;
  int32_t profile_range_ = -1;

  std::vector<uint64_t> encoding_space_;
  // Empty when the bindings have changed since, or when it asks for a reset.
  std::span<const std::byte> reusable_encoding_;
};

}  // namespace npu::runtime
