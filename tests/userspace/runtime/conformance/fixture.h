// SPDX-License-Identifier: MIT
#pragma once

#include <chrono>
#include <memory>

#include "base/unique_fd.h"
#include "tests/kernel/support/fences.h"
#include "tests/userspace/runtime/support/checks.h"

namespace npu::test {

using std::chrono_literals::operator""ms;

// How long anything may take, on an emulated CPU of a busy host.
inline constexpr Duration kPatience = std::chrono::seconds(90);
// Long enough for a job that is wrongly let through to end.
inline constexpr Duration kMoment = 20ms;

// The device under test, with a model of kElements scrambled bytes loaded on it.
class Conformance : public testing::Test {
 protected:
  static constexpr size_t kElements = 64;

  bool is_embedded() const;
  ModelSession load(const ModelFile& file, const SessionOptions& options = {}) const {
    return ModelSession(Model::load_memory(file), device, options);
  }
  Buffer buffer_of(const Int8s& elements) const;
  // Whether a run of `session`, a scrambler of kElements, is exact.
  static bool works(const ModelSession& session, uint32_t seed = 99);

  const Device device = Device::open();
  const ModelSession scrambler = load(scramble_file({1, kElements}));
  const Int8s input = pattern(kElements);
  Int8s output = Int8s(kElements);
};

Int8s contents(const Buffer& buffer);
bool is_readable(int fd, Duration patience);

// Whether this is a guest of npu-vm, where other drivers' fences and dma-bufs are at hand.
bool in_guest();

// Holds jobs back until it is opened: another driver's sync_file or, for the embedded device
// outside a guest, an eventfd.
class Barrier {
 public:
  explicit Barrier(const Device& device);
  Barrier(const Barrier&) = delete;
  ~Barrier() { open(); }

  int fd() const { return gate_ ? gate_->sync_file() : event_.get(); }
  void open();

 private:
  std::unique_ptr<Gate> gate_;
  UniqueFd event_;
  bool opened_ = false;
};

// Zeroed memory from outside the library: a udmabuf in a guest, else a memfd.
UniqueFd foreign_memory(size_t size);

// Allocations so far, by any thread.
uint64_t allocations();

}  // namespace npu::test
