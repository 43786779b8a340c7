// SPDX-License-Identifier: MIT
#include "firmware/control/peak_loops.h"

#include "base/primitives.h"

namespace npu {
namespace {

// Enough independent sums to hide the latency of two vector units, and few enough for 16 registers.
constexpr int kSums = 12;

// Makes the compiler take `value` as read and changed, so that it has to do the work.
template <class Value>
NPU_INLINE void keep(Value& value) {
#if defined(__AVX2__)
  asm volatile("" : "+v"(value.raw));
#else
  asm volatile("" : "+m"(value));
#endif
}

template <class Lane, class Accumulate>
NPU_INLINE int64_t repeat(int64_t rounds, Accumulate accumulate) {
  Vector<Lane> operand = hn::Set(kFull<Lane>, 1);
  Vector<Lane> sums[kSums];
  for (auto& sum : sums) sum = hn::Zero(kFull<Lane>);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (auto& sum : sums) {
      keep(operand);
      sum = accumulate(sum, operand);
    }
  }
#pragma GCC unroll 12
  for (auto sum : sums) keep(sum);
  return rounds * kSums * kLanes;
}

int64_t int8_loop(int64_t rounds) {
  const Int32s weights = hn::Iota(kFull<int32_t>, static_cast<int32_t>(rounds));
  return 4 * repeat<int32_t>(rounds,
                             [&](Int32s sum, Int32s values) { return dot4(sum, values, weights); });
}

int64_t float_loop(int64_t rounds) {
  return repeat<float>(rounds,
                       [](Floats sum, Floats values) { return hn::MulAdd(values, values, sum); });
}

}  // namespace

template <>
const PeakLoops Compiled<PeakLoops, kIsa>::kernels = {int8_loop, float_loop};

}  // namespace npu
