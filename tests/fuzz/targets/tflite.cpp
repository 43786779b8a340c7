// SPDX-License-Identifier: MIT
// The .tflite importer, the passes, and whatever they give.
#include "tests/fuzz/support/target.h"
#include "userspace/compiler/tflite/importer.h"

using namespace npu;
using namespace npu::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bytes file = copy_of({data, size});
  if (is_tflite(file.view)) load_and_run(file);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  const std::vector<uint8_t> decisions = noise(seed, 64);
  Choices choices(decisions);
  if (choices.one_in(4)) return LLVMFuzzerMutate(data, size, capacity);
  change_numbers({data, size}, choices);
  return size;
}
