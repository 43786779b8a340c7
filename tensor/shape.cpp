// SPDX-License-Identifier: MIT
#include "tensor/shape.h"

#include "base/arithmetic.h"
#include "base/error.h"

namespace npu {

Shape::Shape(std::initializer_list<int64_t> extents)
    : Shape(std::span(extents.begin(), extents.size())) {}

Shape::Shape(std::span<const int64_t> extents) {
  require(extents.size() <= kMaxRank, Code::LimitExceeded,
          "a tensor has {} axes, and the limit is {}", extents.size(), kMaxRank);
  for (const int64_t extent : extents) extents_[rank_++] = extent;
}

void Shape::push_back(int64_t extent) {
  require(rank_ < kMaxRank, Code::LimitExceeded, "a tensor has more axes than the limit of {}",
          kMaxRank);
  extents_[rank_++] = extent;
}

int64_t Shape::product(int first, int last) const {
  int64_t product = 1;
  for (int axis = first; axis < last; ++axis) {
    if (extents_[axis] < 0) {
      fail(Code::InvalidArgument, "the shape {} has a negative extent", to_string(*this));
    }
    product = checked_multiply(product, extents_[axis]);
  }
  return product;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t extent : shape) {
    if (text.size() > 1) text += ',';
    text += std::to_string(extent);
  }
  return text + ']';
}

}  // namespace npu
