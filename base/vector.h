// SPDX-License-Identifier: MIT
#pragma once

// For *.vector.cpp files, which are compiled once per instruction set. Such a file keeps its code
// in an unnamed namespace and calls nothing that leaves a shared out-of-line copy (containers,
// algorithms, std::format): the linker could hand that copy to a CPU that cannot run it.

#include <cstdint>

#include <hwy/highway.h>

#include "base/isa.h"

namespace npu {

namespace hn = hwy::HWY_NAMESPACE;

constexpr Isa kIsa = Isa::NPU_COMPILED_ISA;
constexpr int kLanes = lanes_of(kIsa);
constexpr int kVectorBytes = 4 * kLanes;

template <class Lane>
constexpr hn::FixedTag<Lane, kVectorBytes / sizeof(Lane)> kFull;
template <class Lane>
using Vector = hn::Vec<hn::FixedTag<Lane, kVectorBytes / sizeof(Lane)>>;

}  // namespace npu
