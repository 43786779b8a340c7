// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"
#include "tests/fuzz/support/choices.h"

extern "C" {
#pragma GCC visibility push(default)
// Each target defines the first, and may define the second.
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);
#pragma GCC visibility pop
}

namespace npu::fuzz {

// Ends the process, as a sanitizer would, unless the promise holds.
void expect(bool condition, std::string_view promise);

// False if `action` refuses its input. An internal error, or any other exception, is a finding.
template <class Action>
bool accepts(const Action& action) {
  try {
    action();
    return true;
  } catch (const Failure& failure) {
    expect(failure.code() != Code::Internal, failure.what());
    return false;
  }
}

Bytes copy_of(std::span<const uint8_t> bytes);

// For a mutator's result: puts `bytes` in place of the input if they fit, and returns its size.
size_t replace_input(std::span<const std::byte> bytes, uint8_t* data, size_t size, size_t capacity);

// The mutator for an input that Choices reads.
size_t mutate_choices(uint8_t* data, size_t size, size_t capacity, unsigned seed);

// Changes a few numbers of a FlatBuffer where they lie, which mostly keeps its structure whole.
void change_numbers(std::span<uint8_t> bytes, Choices& choices);

// Loads a model file as libnpu does, asks all about it, and runs it.
void load_and_run(const Bytes& file);

}  // namespace npu::fuzz
