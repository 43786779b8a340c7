// SPDX-License-Identifier: MIT
#pragma once

#include <sys/mman.h>

#include <gtest/gtest.h>

#include "tests/kernel/support/client.h"
#include "tests/kernel/support/fences.h"
#include "tests/kernel/support/system.h"

namespace npu::test {

inline constexpr uint64_t kBadPointer = 8;
inline constexpr uint32_t kUnknownId = 123456;

// A fresh client with one queue.
class IoctlTest : public testing::Test {
 protected:
  template <class Argument>
  int error(unsigned long request, const Argument& argument) const {
    return ioctl_error(client.fd(), request, argument);
  }

  Client client;
  const drm_npu_limits limits = client.limits();
  const Queue queue = client.create_queue();
};

// Memory that ends at a page that cannot be touched.
class Cliff {
 public:
  Cliff() { mprotect(pages_.data() + kPage, kPage, PROT_NONE); }

  // The place that leaves so many bytes before the edge.
  std::byte* before(size_t bytes) const { return pages_.data() + kPage - bytes; }

 private:
  Mapping pages_ = Mapping::anonymous(2 * kPage);
};

}  // namespace npu::test
