// SPDX-License-Identifier: MIT
#include "firmware/program/job_arguments.h"

#include <npu_program_generated.h>

#include <algorithm>

#include "base/error.h"

namespace npu {
namespace {

using Bindings = flatbuffers::Vector<const format::Binding*>;

// The table, its field offsets, two vector lengths, padding and the builder's own notes.
constexpr size_t kOverheadBytes = 256;

// Hands a builder the one buffer, which is large enough that it never asks for another.
class LentBuffer final : public flatbuffers::Allocator {
 public:
  explicit LentBuffer(std::byte* memory) : memory_(memory) {}
  uint8_t* allocate(size_t) override { return reinterpret_cast<uint8_t*>(memory_); }
  void deallocate(uint8_t*, size_t) override {}

 private:
  std::byte* memory_;
};

flatbuffers::Offset<Bindings> write_bindings(flatbuffers::FlatBufferBuilder& builder,
                                             std::span<const RangeBinding> bindings) {
  format::Binding* written = nullptr;
  const auto offset = builder.CreateUninitializedVectorOfStructs(bindings.size(), &written);
  for (const auto& [held, range] : bindings) {
    const format::ElementType type(static_cast<uint8_t>(held.type.code), held.type.bits,
                                   held.type.lanes);
    const Layout& layout = held.layout;
    *written++ =
        format::Binding(layout.strides, layout.order, type, layout.block, range, layout.block_axis);
  }
  return offset;
}

// Takes what it fills off the front of `storage`.
std::span<const RangeBinding> read_bindings(const Bindings* bindings,
                                            std::span<RangeBinding>& storage) {
  if (bindings == nullptr || bindings->size() == 0) return {};
  require(bindings->size() <= storage.size(), Code::InvalidArgument,
          "the job binds more inputs and outputs than its program has");
  // The verifier checks the alignment of a vector's length, not of its elements.
  require(reinterpret_cast<uintptr_t>(bindings->Data()) % alignof(format::Binding) == 0,
          Code::InvalidArgument, "the job's arguments are damaged");
  const std::span<RangeBinding> filled = storage.first(bindings->size());
  storage = storage.subspan(filled.size());
  for (size_t index = 0; index < filled.size(); ++index) {
    const format::Binding& binding = *bindings->Get(index);
    const format::ElementType& type = binding.type();
    auto& [held, range] = filled[index];
    held.type = {static_cast<TypeCode>(type.code()), type.bits(), type.lanes()};
    std::copy_n(binding.order()->data(), held.layout.order.size(), held.layout.order.begin());
    std::copy_n(binding.strides()->data(), held.layout.strides.size(), held.layout.strides.begin());
    held.layout.block_axis = binding.block_axis();
    held.layout.block = binding.block();
    range = binding.range();
  }
  return filled;
}

}  // namespace

size_t job_arguments_capacity(size_t ports) {
  return kOverheadBytes + ports * sizeof(format::Binding);
}

std::span<const std::byte> encode_job_arguments(const JobArguments& arguments,
                                                std::span<std::byte> buffer) {
  const size_t needed = job_arguments_capacity(arguments.inputs.size() + arguments.outputs.size());
  require(buffer.size() >= needed, Code::Internal, "a job's arguments need {} bytes and have {}",
          needed, buffer.size());
  LentBuffer allocator(buffer.data());
  flatbuffers::FlatBufferBuilder builder(needed, &allocator);
  const auto inputs = write_bindings(builder, arguments.inputs);
  const auto outputs = write_bindings(builder, arguments.outputs);
  builder.Finish(format::CreateJobArguments(builder, inputs, outputs, arguments.profile_range,
                                            arguments.reset_state));
  return std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
}

JobArguments decode_job_arguments(std::span<const std::byte> encoded,
                                  std::span<RangeBinding> storage) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(encoded.data());
  flatbuffers::Verifier verifier(bytes, encoded.size());
  require(verifier.VerifyBuffer<format::JobArguments>(nullptr), Code::InvalidArgument,
          "the job's arguments are damaged");
  const auto& table = *flatbuffers::GetRoot<format::JobArguments>(bytes);
  return {.inputs = read_bindings(table.inputs(), storage),
          .outputs = read_bindings(table.outputs(), storage),
          .profile_range = table.profile_range(),
          .reset_state = table.reset_state()};
}

}  // namespace npu
