// SPDX-License-Identifier: MIT
#include "base/mapping.h"

#include <sys/mman.h>

#include "base/error.h"

namespace npu {

Mapping::Mapping(size_t size, int protection, int flags, int fd, int64_t offset) {
  if (size == 0) return;
  void* address = ::mmap(nullptr, size, protection, flags, fd, offset);
  if (address == MAP_FAILED) fail_errno("cannot map {} bytes", size);
  bytes_ = {static_cast<std::byte*>(address), size};
}

Mapping Mapping::anonymous(size_t size) {
  return {size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

}  // namespace npu
