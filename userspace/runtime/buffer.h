// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <memory>

#include "base/mapping.h"
#include "base/unique_fd.h"
#include "userspace/runtime/device.h"

namespace npu::runtime {

struct Buffer {
  enum class Kind { Allocated, DmaBuf, File };

  static std::shared_ptr<Buffer> create(std::shared_ptr<Device> device, uint64_t size,
                                        bool exportable);
  static std::shared_ptr<Buffer> import(std::shared_ptr<Device> device, int fd);

  Buffer(std::shared_ptr<Device> owner, Kind origin, uint64_t bytes);
  ~Buffer();

  UniqueFd export_fd() const;
  // Whether jobs of `user` reach it where it is, on every backend.
  bool reachable_by(const Device& user) const {
    return device.get() == &user && kind != Kind::File;
  }

  const std::shared_ptr<Device> device;
  const Kind kind;
  const uint64_t size;
  bool exportable = true;
  bool writable = true;
  // What was imported, or the file behind an exportable embedded buffer.
  UniqueFd fd;
  // The driver's handle, if it has one.
  std::shared_ptr<const uint32_t> handle;
  // Empty for a dma-buf that cannot be mapped.
  Mapping mapping;
};

// A copy of a descriptor, closed on exec.
UniqueFd duplicate(int fd);

}  // namespace npu::runtime
