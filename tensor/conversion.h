// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/isa.h"
#include "tensor/layout.h"
#include "tensor/quantization.h"
#include "tensor/tiling.h"

namespace npu {

// Copies a tensor from one format to another, in one pass. Making and running one never allocates.
// Equal types are copied, int8 and uint8 are shifted by 128, and float32 is quantised or
// dequantised by `quantization`, which describes the integer side and must outlive this object.
// float16 and bfloat16 go to and from float32. Any other pair of types is refused.
// It touches no byte outside the two formats' sizes. Padding is ignored in the source and zeroed
// in the destination.
class Conversion {
 public:
  Conversion() = default;
  Conversion(const Shape& shape, const Format& from, const Format& to,
             const Quantization* quantization, Isa isa);

  // The work comes in small independent units, so that a caller can share it out or pause.
  int64_t units() const { return units_; }
  void run(const std::byte* source, std::byte* destination, int64_t first, int64_t last) const;
  void run(const std::byte* source, std::byte* destination) const {
    run(source, destination, 0, units());
  }

 private:
  // One side of the conversion.
  struct Side {
    Format format;
    Geometry geometry;
  };

  void plan_parts();
  void plan_gaps();
  void run_units(const std::byte* source, std::byte* destination, int64_t first,
                 int64_t last) const;
  void run_elements(const std::byte* source, std::byte* destination, int64_t unit) const;
  void zero_gaps(std::byte* destination, int64_t unit) const;

  int64_t units_ = 0;
  bool single_tile_ = false;
  int part_count_ = 0;
  // Whole blocks and the ends of blocked axes are separate parts, so that each has plain strides.
  std::array<tiling::Part, 4> parts_;
  // For blocks that do not nest, which go element by element.
  int64_t element_units_ = 0;
  // The destination's axes that lie outside its innermost gap.
  int gap_rank_ = 0;
  int scale_axis_ = -1;
  Shape shape_;
  Side from_;
  Side to_;
  tiling::Transform transform_;
};

}  // namespace npu
