// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace npu {

inline constexpr int kMaxRank = 8;

// Up to kMaxRank extents, outermost first. Making a longer one fails.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> extents);
  explicit Shape(std::span<const int64_t> extents);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return extents_[axis]; }
  int64_t& operator[](int axis) { return extents_[axis]; }
  const int64_t* begin() const { return extents_.data(); }
  const int64_t* end() const { return extents_.data() + rank_; }
  void push_back(int64_t extent);

  // The product of the extents of axes [first, last). Fails if one is negative, or on overflow.
  int64_t product(int first, int last) const;
  int64_t elements() const { return product(0, rank_); }

  bool operator==(const Shape&) const = default;

 private:
  std::array<int64_t, kMaxRank> extents_{};
  int rank_ = 0;
};

// "[1,224,224,3]"
std::string to_string(const Shape& shape);

}  // namespace npu
