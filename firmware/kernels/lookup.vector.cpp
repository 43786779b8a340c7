// SPDX-License-Identifier: MIT
#include "firmware/kernels/lookup.h"

#include "base/primitives.h"

namespace npu {
namespace {

void look_up_bytes(const uint8_t* __restrict table, const uint8_t* input, uint8_t* output,
                   int64_t count) {
  int64_t done = 0;
  for (; done + kVectorBytes <= count; done += kVectorBytes) {
    hn::StoreU(look_up(table, hn::LoadU(kFull<uint8_t>, input + done)), kFull<uint8_t>,
               output + done);
  }
  for (; done < count; ++done) output[done] = table[input[done]];
}

}  // namespace

template <>
const LookupKernels Compiled<LookupKernels, kIsa>::kernels = {look_up_bytes};

}  // namespace npu
