// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <utility>

#include "base/error.h"

namespace npu {

// An amount of device memory. It outlives its shares.
class MemoryBudget {
 public:
  class Share {
   public:
    Share() = default;
    Share(Share&& other) noexcept
        : budget_(std::exchange(other.budget_, nullptr)), bytes_(other.bytes_) {}
    Share& operator=(Share other) noexcept {
      std::swap(budget_, other.budget_);
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Share() {
      if (budget_ != nullptr) budget_->left_ += bytes_;
    }

   private:
    friend class MemoryBudget;
    Share(MemoryBudget* budget, uint64_t bytes) : budget_(budget), bytes_(bytes) {}

    MemoryBudget* budget_ = nullptr;
    uint64_t bytes_ = 0;
  };

  explicit MemoryBudget(uint64_t bytes) : left_(bytes) {}
  MemoryBudget(const MemoryBudget&) = delete;

  uint64_t left() const { return left_; }
  Share take(uint64_t bytes) {
    require(bytes <= left_, Code::OutOfMemory,
            "{} bytes of device memory are needed and {} are free; unload a model, or give "
            "npu-device more with --memory",
            bytes, left_);
    left_ -= bytes;
    return {this, bytes};
  }

 private:
  uint64_t left_;
};

}  // namespace npu
