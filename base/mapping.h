// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace npu {

// The one owner of a memory mapping.
class Mapping {
 public:
  Mapping() = default;
  // Takes mmap's arguments. A size of 0 gives an empty mapping.
  Mapping(size_t size, int protection, int flags, int fd, int64_t offset = 0);
  // Private, zeroed, writable memory.
  static Mapping anonymous(size_t size);
  // The same, for memory that will all be used: in huge pages where they would be well filled.
  static Mapping working(size_t size);

  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::span<std::byte> bytes() const { return bytes_; }
  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace npu
