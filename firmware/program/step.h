// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace npu {

// A position in one of a plan's buffers. It has an address only while a job runs.
struct Place {
  int32_t buffer = -1;
  int64_t offset = 0;

  Place operator+(int64_t bytes) const { return {buffer, offset + bytes}; }
  explicit operator bool() const { return buffer >= 0; }
};

// What a step sees of the running job.
struct Frame {
  std::byte* const* buffers;
  // This thread's own memory: Step::workspace bytes, aligned and guarded like any buffer.
  std::byte* workspace;

  template <class Element = std::byte>
  Element* at(Place place) const {
    return reinterpret_cast<Element*>(buffers[place.buffer] + place.offset);
  }
};

// Work in independent units, which may run in any order and on several threads.
struct Step {
  int64_t units = 1;
  // A rough time for all units on one core. It sets how many run between yields, and whether
  // threads are worth waking. A unit should stay under about 100 us.
  double nanoseconds = 0;
  int64_t workspace = 0;
  // The units pass over an image this many times. A thread takes the same part of each pass, and so
  // finds its pixels in its own cache from step to step.
  int64_t passes = 1;
  // Does units [first, last). It holds copies of what it needs, never a reference to the program,
  // and does not allocate. It may fail() on bad data, such as an index out of range.
  std::function<void(const Frame&, int64_t first, int64_t last)> run;
};

}  // namespace npu
