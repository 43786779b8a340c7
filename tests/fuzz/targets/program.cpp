// SPDX-License-Identifier: MIT
// The checker, followed by execution. The input is a recipe for a program.
#include <cstdlib>
#include <fstream>

#include "firmware/program/image.h"
#include "tests/fuzz/support/draft.h"
#include "tests/fuzz/support/execution.h"
#include "tests/fuzz/support/target.h"
#include "userspace/compiler/passes/passes.h"

using namespace npu;
using namespace npu::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Choices choices({data, size});
  const bool optimizes = choices.one_in(4);
  std::optional<Program> program = generate_program(choices);
  if (!program || (optimizes && !accepts([&] { optimize(*program); }))) return 0;
  // A recipe changes its meaning with the generator, so a finding is kept as a .npu file.
  if (const char* path = std::getenv("NPU_FUZZ_SAVE")) {
    const Bytes image = write_image(*program);
    std::ofstream(path).write(image.as<char>().data(), std::ssize(image.view));
  }
  execute(*program);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  return mutate_choices(data, size, capacity, seed);
}
