// SPDX-License-Identifier: MIT
// Takes the place of base/mapping.cpp. AddressSanitizer knows nothing of mmap(), so this gives each
// mapping red zones that start at its very edges.
#include "base/mapping.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include "base/arithmetic.h"
#include "tests/fuzz/support/target.h"

namespace npu {
namespace {

constexpr size_t kRedZoneBytes = 16 << 10;
// Larger work would reach no more code, and would take the time of thousands of runs.
constexpr size_t kLargestBytes = 8 << 20;

size_t with_red_zones(size_t size) {
  return round_up(size, kRedZoneBytes) + 2 * kRedZoneBytes;
}

}  // namespace

Mapping::Mapping(size_t size, int protection, int flags, int fd, int64_t offset) {
  fuzz::expect(fd < 0, "a fuzzer maps no file");
  if (size == 0) return;
  require(size <= kLargestBytes, Code::OutOfMemory, "cannot map {} bytes", size);
  void* whole = ::mmap(nullptr, with_red_zones(size), protection, flags, fd, offset);
  if (whole == MAP_FAILED) fail_errno("cannot map {} bytes", size);
  bytes_ = {static_cast<std::byte*>(whole) + kRedZoneBytes, size};
  __asan_poison_memory_region(whole, kRedZoneBytes);
  __asan_poison_memory_region(data() + size, with_red_zones(size) - kRedZoneBytes - size);
}

Mapping Mapping::anonymous(size_t size) {
  return {size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1};
}

Mapping Mapping::working(size_t size) {
  return anonymous(size);
}

Mapping::~Mapping() {
  if (bytes_.empty()) return;
  const size_t whole = with_red_zones(size());
  __asan_unpoison_memory_region(data() - kRedZoneBytes, kRedZoneBytes);
  __asan_unpoison_memory_region(data() + size(), whole - kRedZoneBytes - size());
  ::munmap(data() - kRedZoneBytes, whole);
}

}  // namespace npu
