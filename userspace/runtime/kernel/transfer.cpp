// SPDX-License-Identifier: MIT
#include "userspace/runtime/kernel/transfer.h"

#include <cstring>

#include "base/arithmetic.h"
#include "userspace/runtime/format.h"

namespace npu::runtime {
namespace {

constexpr int64_t kCacheLine = 64;
// Stands for the staging buffer until it is known to be large enough.
constexpr uint32_t kStagingHandle = 0;

uint32_t access_of(bool output) {
  return output ? DRM_NPU_RANGE_WRITE : DRM_NPU_RANGE_READ;
}

}  // namespace

Transfer::Transfer(Node& node, Job& job)
    : node_(node),
      job_(job),
      bindings_(job.ports.size()),
      encoding_space_(job_arguments_capacity(job.ports.size(), job.input_count) / sizeof(uint64_t) +
                      1) {
  copies_.reserve(job.ports.size() + 1);
  ranges_.reserve(job.ports.size() + 1);
}

void Transfer::stage(std::byte* data, uint64_t size, bool output) {
  copies_.push_back({data, size, staged_bytes_, output});
  ranges_.push_back({kStagingHandle, access_of(output), staged_bytes_, size});
  staged_bytes_ = checked_add(staged_bytes_, round_up(size, kCacheLine));
}

void Transfer::plan() {
  copies_.clear();
  ranges_.clear();
  staged_bytes_ = 0;
  bytes_copied_ = 0;
  for (size_t port = 0; port < bindings_.size(); ++port) {
    const Placement& placement = job_.ports[port];
    const bool output = port >= job_.input_count;
    const RangeBinding binding{
        placement.format.value_or(Format{to_internal(job_.tensor(port).dtype), {}}),
        placement.size == 0 ? kNoRange : static_cast<uint16_t>(ranges_.size()), placement.picture};
    if (std::exchange(bindings_[port], binding) != binding) reusable_encoding_ = {};
    if (placement.size == 0) continue;
    if (placement.reachable_by(job_.device)) {
      ranges_.push_back(
          {*placement.buffer->handle, access_of(output), placement.offset, placement.size});
    } else {
      stage(placement.data, placement.size, output);
      bytes_copied_ += placement.size;
    }
  }

  const std::span times = std::as_writable_bytes(std::span(job_.operator_ns));
  const int32_t profile_range = times.empty() ? -1 : static_cast<int32_t>(ranges_.size());
  if (std::exchange(profile_range_, profile_range) != profile_range) reusable_encoding_ = {};
  if (!times.empty()) stage(times.data(), times.size(), true);

  if (staged_bytes_ > staging_.mapping.size()) {
    staging_ = {};
    staging_ = node_.create_buffer(staged_bytes_);
  }
  for (drm_npu_range& range : ranges_) {
    if (range.handle == kStagingHandle) range.handle = *staging_.handle;
  }
}

void Transfer::copy_in() const {
  for (const Copy& copy : copies_) {
    if (!copy.output) std::memcpy(staging_.mapping.data() + copy.offset, copy.data, copy.size);
  }
}

void Transfer::copy_out() const {
  for (const Copy& copy : copies_) {
    if (copy.output) std::memcpy(copy.data, staging_.mapping.data() + copy.offset, copy.size);
  }
}

std::span<const std::byte> Transfer::encode(bool reset_state) {
  if (!reset_state && !reusable_encoding_.empty()) return reusable_encoding_;
  const std::span<const RangeBinding> bindings(bindings_);
  const std::span<const std::byte> encoded =
      encode_job_arguments({bindings.first(job_.input_count), bindings.subspan(job_.input_count),
                            profile_range_, reset_state},
                           std::as_writable_bytes(std::span(encoding_space_)));
  reusable_encoding_ = reset_state ? std::span<const std::byte>() : encoded;
  return encoded;
}

}  // namespace npu::runtime
