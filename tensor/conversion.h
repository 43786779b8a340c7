// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/isa.h"
#include "tensor/layout.h"
#include "tensor/quantization.h"

namespace npu {

// Copies a tensor from one format to another, in one pass. Making and running one never allocates.
// Equal types are copied, int8 and uint8 are shifted by 128, and float32 is quantised or
// dequantised by `quantization`, which describes the integer side and must outlive this object.
// It touches no byte outside the two formats' sizes. Padding is ignored in the source and zeroed
// in the destination.
class Conversion {
 public:
  Conversion() = default;
  Conversion(const Shape& shape, const Format& from, const Format& to,
             const Quantization* quantization, Isa isa);

  // The work comes in small independent units, so that a caller can share it out or pause.
  int64_t units() const;
  void run(const std::byte* source, std::byte* destination, int64_t first, int64_t last) const;
  void run(const std::byte* source, std::byte* destination) const {
    run(source, destination, 0, units());
  }
};

}  // namespace npu
