// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/error.h"

namespace npu::manager {

// A limited amount of something, which any thread may take from. It outlives its charges.
class Quota {
  struct Refund {
    uint64_t amount;
    void operator()(Quota* quota) const { quota->used_ -= amount; }
  };

 public:
  using Charge = std::unique_ptr<Quota, Refund>;

  Quota(uint64_t limit, const char* unit) : limit_(limit), unit_(unit) {}

  [[nodiscard]] Charge take(uint64_t amount = 1) {
    uint64_t used = used_;
    do {
      require(amount <= limit_ - used, Code::LimitExceeded,
              "a user may have {} {}; this one has {} and asks for {} more", limit_, unit_, used,
              amount);
    } while (!used_.compare_exchange_weak(used, used + amount));
    return {this, Refund{amount}};
  }

 private:
  uint64_t limit_;
  const char* unit_;
  std::atomic<uint64_t> used_ = 0;
};

// Limits go by user, since a client can open any number of connections.
struct UserQuotas {
  explicit UserQuotas(uint64_t memory_bytes) : memory(memory_bytes, "bytes of networks") {}

  Quota contexts{32, "contexts"};
  Quota networks{128, "networks"};
  Quota buffers{1024, "bound buffers"};
  Quota calls{256, "unanswered calls"};
  Quota memory;
};

}  // namespace npu::manager
