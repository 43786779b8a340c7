// SPDX-License-Identifier: MIT
#include "firmware/control/loaded_program.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "firmware/program/image.h"

namespace npu {
namespace {

// Outputs up to this size are always staged. The copy costs next to nothing, and a job that has
// written nothing yet can run again after a reset.
constexpr int64_t kSmallOutputBytes = 64 << 10;
constexpr uint64_t kElementAlignment = 8;

}  // namespace

LoadedProgram::LoadedProgram(const npu_program_slot& slot, const Target& target,
                             MemoryBudget& memory, Dma& dma, Pacer& pacer)
    : id_(slot.id) {
  require(slot.image_size <= NPU_MAX_IMAGE_SIZE, Code::LimitExceeded,
          "the program is {} bytes, and the limit is {}", slot.image_size, NPU_MAX_IMAGE_SIZE);
  const MemoryBudget::Share image_share = memory.take(slot.image_size);
  const auto image = std::make_shared<Mapping>(Mapping::anonymous(slot.image_size));
  dma.gather(slot.image, image->bytes());

  const Program program = read_image({image->bytes(), image}, &pacer);
  verify_constants(image->bytes(), &pacer);
  const uint64_t needed = measure_footprint(program, target, &pacer).total();
  require(needed <= slot.memory_size, Code::OutOfMemory,
          "the program needs {} bytes of device memory, and its load reserved {}", needed,
          slot.memory_size);
  memory_share_ = memory.take(needed);
  session_ = std::make_unique<Session>(std::make_shared<Executable>(program, target, &pacer));

  inputs_ = program.inputs.size();
  ports_ = inputs_ + program.outputs.size();
  bindings_.resize(ports_);
  transfers_.resize(ports_ + 1);
  arguments_.resize(ports_ + 1);
}

uint64_t LoadedProgram::bind(std::span<const std::byte> arguments,
                             std::span<const npu_range> ranges, Dma& dma) {
  const JobArguments job = decode_job_arguments(arguments, bindings_);
  require(job.inputs.size() == inputs_ && job.outputs.size() == ports_ - inputs_,
          Code::InvalidArgument,
          "the job binds {} inputs and {} outputs, and the program has {} and {}",
          job.inputs.size(), job.outputs.size(), inputs_, ports_ - inputs_);
  require(!state_lost_ || job.reset_state, Code::StateLost,
          "a device reset or a stopped job took the model's recurrent state; reset the state and "
          "start the sequence again");
  reset_state_ = job.reset_state;

  staging_needed_ = 0;
  for (size_t port = 0; port < ports_; ++port) {
    const RangeBinding& binding = port < inputs_ ? job.inputs[port] : job.outputs[port - inputs_];
    if (binding.picture) {
      take_picture(port, *binding.picture);
    } else {
      check_format(port, binding.format);
    }
    place(port, binding.range, ranges, dma);
  }
  const size_t timed = job.profile_range < 0 ? 0 : session_->executable().operations();
  transfers_[ports_].bytes = timed * sizeof(int64_t);
  place(ports_, job.profile_range, ranges, dma);
  return staging_needed_;
}

void LoadedProgram::take_picture(size_t port, const Picture& picture) {
  transfers_[port].bytes = check_picture(picture, picture_target(tensor(port)));
  transfers_[port].picture = &picture;
}

void LoadedProgram::check_format(size_t port, const Format& format) {
  Transfer& transfer = transfers_[port];
  if (transfer.bytes >= 0 && transfer.picture == nullptr && transfer.format == format) return;
  const Tensor& own = tensor(port);
  const Format dense{own.type, {}};
  const bool input = port < inputs_;
  // Making a conversion checks it, so a bad format is refused before the job touches any state.
  Conversion(own.shape, input ? format : dense, input ? dense : format, &own.quantization,
             session_->executable().target().isa);
  transfer.bytes = geometry_of(format.type, own.shape, format.layout).size;
  transfer.format = format;
  transfer.picture = nullptr;
}

void LoadedProgram::place(size_t index, uint32_t range, std::span<const npu_range> ranges,
                          Dma& dma) {
  Transfer& transfer = transfers_[index];
  const int64_t bytes = transfer.bytes;
  arguments_[index] = {.size = bytes, .format = &transfer.format, .picture = transfer.picture};
  transfer.staging_offset = -1;
  if (bytes == 0) return;

  const bool input = index < inputs_;
  require(range < ranges.size(), Code::InvalidArgument,
          "'{}' is bound to range {}, and the job has {} ranges", name(index), range,
          ranges.size());
  const npu_range& given = ranges[range];
  require((given.flags & (input ? NPU_RANGE_READ : NPU_RANGE_WRITE)) != 0, Code::InvalidArgument,
          "the range of '{}' is not {}", name(index), input ? "readable" : "writable");
  require(given.size >= static_cast<uint64_t>(bytes), Code::InvalidArgument,
          "'{}' needs {} bytes, and its range has {}", name(index), bytes, given.size);
  transfer.address = given.address;

  const bool may_stay = input || (index < ports_ && bytes > kSmallOutputBytes);
  if (may_stay && given.address % kElementAlignment == 0) {
    arguments_[index].data =
        dma.find_whole(given.address, bytes, input ? Access::Read : Access::Write);
    if (arguments_[index].data != nullptr) return;
  }
  transfer.staging_offset = staging_needed_;
  staging_needed_ = checked_add(staging_needed_, round_up(bytes, kBufferAlignment));
}

void LoadedProgram::replace_staging(MemoryBudget& budget, uint64_t bytes) {
  staging_ = {};
  staging_share_ = {};
  MemoryBudget::Share share = budget.take(bytes);
  staging_ = Mapping::anonymous(bytes);
  staging_share_ = std::move(share);
}

void LoadedProgram::gather_inputs(Dma& dma) {
  for (size_t port = 0; port < inputs_; ++port) dma.gather(transfers_[port].address, staged(port));
}

bool LoadedProgram::writes_in_place() const {
  return std::any_of(transfers_.begin() + inputs_, transfers_.end(), [](const Transfer& output) {
    return output.bytes > 0 && output.staging_offset < 0;
  });
}

RunTimes LoadedProgram::compute(Pacer& pacer) {
  for (size_t port = 0; port < ports_; ++port) {
    if (transfers_[port].staging_offset >= 0) arguments_[port].data = staged(port).data();
  }
  const std::span<std::byte> profile = staged(ports_);
  const std::span operation_ns(reinterpret_cast<int64_t*>(profile.data()),
                               profile.size() / sizeof(int64_t));
  if (reset_state_) session_->reset_state();

  // The state counts as lost until the job's outputs are delivered.
  lose_state();
  RunTimes times;
  const std::span<const Argument> all = arguments_;
  session_->run(all.first(inputs_), all.subspan(inputs_, ports_ - inputs_),
                {.pacer = &pacer, .times = &times, .operation_ns = operation_ns});
  return times;
}

void LoadedProgram::scatter_outputs(Dma& dma) {
  for (size_t index = inputs_; index <= ports_; ++index) {
    dma.scatter(staged(index), transfers_[index].address);
  }
  state_lost_ = false;
}

// Empty for what is used in place.
std::span<std::byte> LoadedProgram::staged(size_t index) const {
  const Transfer& transfer = transfers_[index];
  if (transfer.staging_offset < 0) return {};
  return staging_.bytes().subspan(transfer.staging_offset, transfer.bytes);
}

const Tensor& LoadedProgram::tensor(size_t port) const {
  const Executable& executable = session_->executable();
  return port < inputs_ ? executable.inputs()[port] : executable.outputs()[port - inputs_];
}

std::string_view LoadedProgram::name(size_t index) const {
  return index < ports_ ? std::string_view(tensor(index).name) : "profile";
}

}  // namespace npu
