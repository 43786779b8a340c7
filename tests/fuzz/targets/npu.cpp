// SPDX-License-Identifier: MIT
// The .npu reader, and whatever it accepts.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include "firmware/program/image.h"
#include "tests/fuzz/support/draft.h"
#include "tests/fuzz/support/target.h"

using namespace npu;
using namespace npu::fuzz;

namespace {

// As docs/model-format.md has it.
struct Header {
  std::array<uint64_t, 2> start;
  uint64_t metadata_bytes;
  uint64_t constant_bytes;
  uint64_t metadata_hash;
  uint64_t constant_hash;
  std::array<uint64_t, 2> spare;
};

Header header_of(const uint8_t* file) {
  Header header{};
  std::memcpy(&header, file, sizeof header);
  return header;
}

std::span<uint8_t> metadata_of(std::span<uint8_t> file) {
  const std::span body = file.subspan(sizeof(Header));
  return body.first(std::min(header_of(file.data()).metadata_bytes, body.size()));
}

// A checksum keeps out accidents, not an author who means harm.
void repair(std::span<uint8_t> file) {
  const std::span metadata = metadata_of(file);
  const std::span constants = file.subspan(sizeof(Header) + metadata.size());
  Header header = header_of(file.data());
  header.constant_bytes = constants.size();
  header.metadata_hash = XXH3_64bits(metadata.data(), metadata.size());
  header.constant_hash = XXH3_64bits(constants.data(), constants.size());
  std::memcpy(file.data(), &header, sizeof header);
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bytes file = copy_of({data, size});
  if (is_image(file.view)) load_and_run(file);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  const std::vector<uint8_t> recipe = noise(seed, 512);
  Choices choices(recipe);
  if (size <= sizeof(Header) || choices.one_in(16)) {
    const std::optional<Program> program = generate_program(choices);
    return program ? replace_input(write_image(*program).view, data, size, capacity) : size;
  }
  if (choices.one_in(4)) {
    size = LLVMFuzzerMutate(data, size, capacity);
  } else {
    change_numbers(metadata_of({data, size}), choices);
  }
  if (size > sizeof(Header) && !choices.one_in(64)) repair({data, size});
  return size;
}
