// SPDX-License-Identifier: MIT
#pragma once

#include <span>
#include <vector>

#include "base/isa.h"
#include "firmware/program/pacer.h"
#include "firmware/program/program.h"
#include "firmware/program/schedule.h"
#include "firmware/program/step.h"

namespace npu {

// How a tensor lies in the firmware's memory.
enum class Storage {
  // As declared, aligned to an element. It may be the caller's memory: touch no byte outside it.
  Dense,
  // [ceil(C / block)][all other axes, in order][block], where C is the last axis. int8 is held as
  // uint8, 128 higher, because byte dot products want that. Lanes past C hold anything.
  Blocked,
};

// Turns a checked program into steps. An operator's lower() asks for its tensors in the storage
// that suits it, and the plan adds the conversions. Only a fill may read a constant's elements, so
// that a program's memory can be measured without its weights.
//
// Blocked tensors and the plan's other buffers are aligned to 64 bytes, and may be read, though
// not written, up to kGuardBytes beyond either end.
class Plan {
 public:
  static Schedule make(const Program& program, Isa isa, int threads, Pacer* pacer);

  Isa isa() const { return isa_; }
  int block() const { return lanes_of(isa_); }
  int64_t blocked_bytes(const Tensor& tensor) const;

  int threads() const { return threads_; }
  // Threads divide a large image by its pixels, and a small one by its channels.
  bool shares_pixels(int64_t pixels) const;
  // For Step::passes, where the units follow a blocked tensor's memory.
  int64_t passes_over(const Tensor& tensor) const;

  // The storage that the tensor's producer chose.
  Storage storage(TensorId tensor) const { return tensors_[tensor].storage; }
  Place read(TensorId tensor, Storage storage);
  Place write(TensorId tensor, Storage storage);
  // The output is bytes that exist already: a place that read() gave, or a part of it.
  void view(TensorId tensor, Storage storage, Place place);

  // Memory that lives as long as this operation's steps.
  Place temporary(int64_t bytes);
  // Memory that a session keeps from job to job. It is zero at first and after a reset.
  Place state(int64_t bytes);
  // Zeroed memory that `fill` completes from the dense elements of `sources` (null for an absent
  // one): once, while preparing, if they are all constant, and otherwise in each job.
  Place prepared(int64_t bytes, const std::vector<TensorId>& sources, Fill fill);
  // The same in parts, between which the firmware can yield.
  Place prepared(int64_t bytes, const std::vector<TensorId>& sources, int64_t parts,
                 PartialFill fill);

  void add_step(Step step);

  // The one operation that reads the tensor, if there is just one and it is not an output.
  const Operation* sole_reader(TensorId tensor) const;
  // The current operation does the work of a later one too, whose other inputs must be ready.
  void absorb(const Operation& later);
  bool ready(TensorId tensor) const;

 private:
  struct Held {
    Storage storage = Storage::Dense;
    Place dense;
    Place blocked;
    bool output = false;
    int readers = 0;
    const Operation* reader = nullptr;

    Place& in(Storage wanted) { return wanted == Storage::Dense ? dense : blocked; }
  };

  Plan(const Program& program, Isa isa, int threads);
  void lower_operations(Pacer* pacer);
  void deliver_output(TensorId tensor);
  Place allocate(TensorId tensor, Storage storage);
  Place add_buffer(Buffer::Kind kind, int64_t bytes);
  Place touch(Place place);
  Place copy_constant(TensorId tensor, Storage storage);
  void add_conversion(const Tensor& tensor, Place source, Storage from, Place destination,
                      Storage to);

  const Program& program_;
  Isa isa_;
  int threads_;
  std::vector<Held> tensors_;
  std::vector<bool> absorbed_;
  int32_t operation_ = 0;
  Schedule schedule_;
};

}  // namespace npu
