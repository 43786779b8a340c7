// SPDX-License-Identifier: MIT
// The npu command's reader of NumPy files.
#include "tools/npu/npy.h"

#include <npu/npu.h>

#include "tests/fuzz/support/target.h"
#include "userspace/runtime/outcome.h"

using namespace npu;
using namespace npu::fuzz;

namespace {

// A file that is right but for the odd wild number.
std::string make_file(Choices& choices) {
  const int width = choices.pick({1, 2, 4, 8});
  uint64_t bytes = width;
  std::string extents;
  for (int64_t axis = choices.between(0, 9); axis > 0; --axis) {
    const int64_t extent = choices.one_in(8) ? choices.wild_integer() : choices.between(0, 4);
    extents += formatted("{}{}", extent, choices.pick({", ", ",", "L, "}));
    bytes *= extent;
  }
  const char order = choices.pick({'<', '>', '|', '='});
  const char kind = choices.pick({'f', 'i', 'u', 'b'});
  const std::string header =
      formatted("{{'descr': '{}{}{}', 'fortran_order': {}, 'shape': ({}), }}\n", order, kind, width,
                choices.pick({"True", "False"}), extents);
  const auto version = static_cast<char>(choices.between(1, 3));
  std::string file = "\x93NUMPY";
  file += {version, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  if (version > 1) file.append(2, 0);
  return file + header + std::string(std::min<uint64_t>(bytes, 4096), 'x');
}

}  // namespace

// libnpu defines this beside its devices, which would bring in all the rest of it.
const char* npu_last_error() {
  return runtime::last_error();
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::span file = std::as_bytes(std::span(data, size));
  command::Array array;
  try {
    if (!accepts([&] { array = command::parse_npy({file.begin(), file.end()}, "input.npy"); }))
      return 0;
    uint64_t elements = 1;
    for (const int64_t extent : array.shape) elements *= extent;
    expect(array.values().size() == elements, "an array has as many elements as its shape");
    array.describe();
  } catch (const Error& error) {
    expect(error.status() != NPU_INTERNAL, error.what());
  }
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  if (seed % 8 != 0) return LLVMFuzzerMutate(data, size, capacity);
  const std::vector<uint8_t> decisions = noise(seed, 64);
  Choices choices(decisions);
  const std::string file = make_file(choices);
  return replace_input(std::as_bytes(std::span(file)), data, size, capacity);
}
