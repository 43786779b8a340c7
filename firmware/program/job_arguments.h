// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "tensor/layout.h"
#include "tensor/picture.h"

namespace npu {

// The range of a tensor with no elements, since a job's ranges are never empty.
inline constexpr uint16_t kNoRange = UINT16_MAX;

// An input or output that starts at the first byte of one of the job's ranges.
struct RangeBinding {
  Format format;
  uint16_t range = 0;
  // For an input, in place of the format.
  std::optional<Picture> picture;

  bool operator==(const RangeBinding&) const = default;
};

// What the runtime tells the firmware about a job, through a driver that never reads it.
struct JobArguments {
  std::span<const RangeBinding> inputs;
  std::span<const RangeBinding> outputs;
  // A writable range that takes a 64-bit time in nanoseconds per operation, or -1.
  int32_t profile_range = -1;
  bool reset_state = false;
};

// The bytes of buffer that encoding takes for so many inputs and outputs together, of which
// `pictures` are pictures.
size_t job_arguments_capacity(size_t ports, size_t pictures = 0);

// Returns a part of `buffer`, which is aligned to 8 bytes. Does not allocate.
std::span<const std::byte> encode_job_arguments(const JobArguments& arguments,
                                                std::span<std::byte> buffer);

// Verifies `encoded`, which is aligned to 8 bytes, and returns bindings that lie in `storage`. Does
// not allocate. The formats, pictures and range numbers are still for their user to check.
JobArguments decode_job_arguments(std::span<const std::byte> encoded,
                                  std::span<RangeBinding> storage);

}  // namespace npu
