// SPDX-License-Identifier: MIT
#pragma once

#include <string_view>
#include <vector>

namespace npu {

// The instruction sets that each *.vector.cpp file is compiled for.
enum class Isa { Portable, Avx2, AvxVnni, Avx512Vnni, NeonDot };

std::string_view isa_name(Isa isa);
// Fails for a name that is not one of isa_name()'s, in any letter case.
Isa parse_isa(std::string_view name);
// Those that this CPU runs, fastest first.
const std::vector<Isa>& available_isas();
// The one that NPU_ISA names, else the fastest. Fails if this CPU lacks it.
Isa default_isa();

// The 32-bit lanes in a vector, which is also the channel block.
constexpr int lanes_of(Isa isa) {
  if (isa == Isa::Avx512Vnni) return 16;
  return isa == Isa::Avx2 || isa == Isa::AvxVnni ? 8 : 4;
}

// `Family` is a struct of function pointers. Its *.vector.cpp file ends with
//   template <> const Family Compiled<Family, kIsa>::kernels = {...};
template <class Family, Isa isa>
struct Compiled {
  static const Family kernels;
};

template <class Family>
const Family& kernels_for(Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::Avx512Vnni) return Compiled<Family, Isa::Avx512Vnni>::kernels;
  if (isa == Isa::AvxVnni) return Compiled<Family, Isa::AvxVnni>::kernels;
  if (isa == Isa::Avx2) return Compiled<Family, Isa::Avx2>::kernels;
#elif defined(__aarch64__)
  if (isa == Isa::NeonDot) return Compiled<Family, Isa::NeonDot>::kernels;
#endif
  return Compiled<Family, Isa::Portable>::kernels;
}

}  // namespace npu
