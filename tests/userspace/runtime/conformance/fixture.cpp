// SPDX-License-Identifier: MIT
#include "tests/userspace/runtime/conformance/fixture.h"

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/error.h"
#include "tests/kernel/support/system.h"

namespace {
std::atomic<uint64_t> allocation_count = 0;
}

// A sanitizer owns malloc. Otherwise libnpu has an operator new of its own, which calls malloc.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  allocation_count.fetch_add(1, std::memory_order_relaxed);
  return std::malloc(std::max<size_t>(size, 1));
}

void* operator new(size_t size) {
  void* memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}
#else
extern "C" void* __libc_malloc(size_t size);

extern "C" [[gnu::visibility("default")]] void* malloc(size_t size) noexcept {
  allocation_count.fetch_add(1, std::memory_order_relaxed);
  return __libc_malloc(size);
}
#endif

namespace npu::test {
namespace {

bool is_embedded(const Device& device) {
  return std::string_view(device.info().transport) == "embedded";
}

}  // namespace

uint64_t allocations() {
  return allocation_count.load(std::memory_order_relaxed);
}

bool Conformance::is_embedded() const {
  return test::is_embedded(device);
}

Buffer Conformance::buffer_of(const Int8s& elements) const {
  Buffer buffer(device, elements.size());
  std::copy(elements.begin(), elements.end(), buffer.as<int8_t>().begin());
  return buffer;
}

bool Conformance::works(const ModelSession& session, uint32_t seed) {
  const Int8s given = pattern(kElements, seed);
  Int8s result(kElements);
  session.run({given}, {result});
  return result == scrambled(given);
}

Int8s contents(const Buffer& buffer) {
  return listed<int8_t>(buffer.as<int8_t>());
}

bool is_readable(int fd, Duration patience) {
  pollfd watched{fd, POLLIN, 0};
  return ::poll(&watched, 1, static_cast<int>(patience / 1ms)) == 1;
}

bool in_guest() {
  return std::getenv("NPU_TRANSPORT") != nullptr;
}

Barrier::Barrier(const Device& device) {
  if (is_embedded(device) && !in_guest()) {
    event_ = UniqueFd(::eventfd(0, EFD_CLOEXEC));
  } else {
    gate_ = std::make_unique<Gate>();
  }
}

void Barrier::open() {
  if (std::exchange(opened_, true)) return;
  if (gate_) {
    gate_->open();
  } else {
    ::eventfd_write(event_.get(), 1);
  }
}

UniqueFd foreign_memory(size_t size) {
  UniqueFd memory(::memfd_create("frame", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (::ftruncate(memory.get(), static_cast<off_t>(size)) != 0 ||
      ::fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    fail_errno("cannot make a memfd");
  }
  if (!in_guest()) return memory;
  udmabuf_create create{static_cast<uint32_t>(memory.get()), UDMABUF_FLAGS_CLOEXEC, 0, size};
  UniqueFd dma_buf(
      ::ioctl(open_with_module("/dev/udmabuf", "udmabuf").get(), UDMABUF_CREATE, &create));
  if (!dma_buf) fail_errno("cannot make a udmabuf");
  return dma_buf;
}

}  // namespace npu::test
