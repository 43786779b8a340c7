// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "firmware/program/executable.h"
#include "tensor/conversion.h"
#include "tensor/layout.h"
#include "tensor/picture.h"

namespace npu {

class ThreadPool;

// An input or output in the caller's memory.
struct Argument {
  std::byte* data = nullptr;  // inputs are only read
  int64_t size = 0;
  // Null for the tensor's own type, dense.
  const Format* format = nullptr;
  // For an input, in place of the format.
  const Picture* picture = nullptr;
};

inline PictureTarget picture_target(const Tensor& tensor) {
  return {tensor.type, tensor.shape, tensor.quantization};
}

struct RunTimes {
  int64_t transfer_ns = 0;  // conversion of inputs and outputs
  int64_t compute_ns = 0;
};

struct RunOptions {
  Pacer* pacer = nullptr;
  // If given, these are filled in. They leave out the time spent in the pacer.
  RunTimes* times = nullptr;
  std::span<int64_t> operation_ns;
};

// The scratch memory, state and threads with which an executable runs, one job at a time.
class Session {
 public:
  explicit Session(std::shared_ptr<const Executable> executable);
  ~Session();

  const Executable& executable() const { return *executable_; }

  // Does not allocate. Outputs must not overlap inputs or each other. If it throws after it has
  // started, outputs and state are undefined.
  void run(std::span<const Argument> inputs, std::span<const Argument> outputs,
           const RunOptions& options = {});
  void reset_state();

 private:
  class Run;

  // A port's conversion, kept for as long as jobs bring the same format.
  struct Staging {
    std::byte* memory = nullptr;
    int64_t dense_bytes = 0;
    std::optional<Format> format;
    int64_t format_bytes = 0;
    bool dense = true;      // the format is the tensor's own
    bool in_place = false;  // in this job
    Conversion conversion;
  };

  void bind(size_t port, const Argument& argument);

  std::shared_ptr<const Executable> executable_;
  Mapping memory_;
  std::vector<std::byte*> buffers_;
  std::vector<Staging> staging_;
  std::unique_ptr<ThreadPool> pool_;
};

}  // namespace npu
