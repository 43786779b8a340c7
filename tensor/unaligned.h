// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>

#include "base/vector.h"

// For *.vector.cpp files. A caller's elements need not be aligned, so they come and go as bytes.
namespace npu::tiling {

template <class Tag>
static HWY_INLINE hn::Vec<Tag> load(Tag tag, const std::byte* address) {
  const hn::Repartition<uint8_t, Tag> bytes;
  return BitCast(tag, LoadU(bytes, reinterpret_cast<const uint8_t*>(address)));
}

template <class Tag>
static HWY_INLINE void store(Tag /*tag*/, hn::Vec<Tag> vector, std::byte* address) {
  const hn::Repartition<uint8_t, Tag> bytes;
  StoreU(BitCast(bytes, vector), bytes, reinterpret_cast<uint8_t*>(address));
}

}  // namespace npu::tiling
