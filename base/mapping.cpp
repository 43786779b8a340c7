// SPDX-License-Identifier: MIT
#include "base/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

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

Mapping Mapping::working(size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  // The last huge page may be partly empty, by at most a quarter of the whole.
  const size_t huge = (size + std::min(size / 4, kHugePage * 3 / 4)) / kHugePage * kHugePage;
  if (huge == 0)
    return {size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1};
  size = std::max(huge, (size + getpagesize() - 1) / getpagesize() * getpagesize());
  Mapping mapping = anonymous(size + kHugePage);
  const size_t head = -reinterpret_cast<uintptr_t>(mapping.data()) % kHugePage;
  if (head > 0) ::munmap(mapping.data(), head);
  ::munmap(mapping.data() + head + size, kHugePage - head);
  mapping.bytes_ = mapping.bytes_.subspan(head, size);
  ::madvise(mapping.data(), huge, MADV_HUGEPAGE);
  ::madvise(mapping.data() + huge, size - huge, MADV_POPULATE_WRITE);
  return mapping;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

}  // namespace npu
