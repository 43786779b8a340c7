// SPDX-License-Identifier: MIT
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <span>

#include "firmware/program/pacer.h"
#include "firmware/program/program.h"

namespace npu {

// The part of an image that uapi/npu_program.fbs describes.

inline constexpr int64_t kConstantAlignment = 64;

// `constant_offsets` has an entry for each tensor.
flatbuffers::DetachedBuffer write_metadata(const Program& program,
                                           std::span<const int64_t> constant_offsets);

// The result is still to be checked.
Program read_metadata(std::span<const std::byte> metadata, const Bytes& constants, Pacer* pacer);

}  // namespace npu
