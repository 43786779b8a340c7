// SPDX-License-Identifier: MIT
#include "userspace/npumgr/service/network.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <set>

namespace npu::manager {
namespace {

// Sparse files cost their owner nothing, and could fill the service's address space.
constexpr uint64_t kMostMappedBytes = uint64_t{4} << 30;

struct FileFacts {
  uint64_t size = 0;
  // Whether the client can do nothing that makes a mapping of it fault.
  bool mappable = false;
};

// Pipes and devices are refused, because reading one can wait for ever.
FileFacts examine(int file) {
  struct stat status{};
  struct statfs system{};
  if (::fstat(file, &status) != 0 || ::fstatfs(file, &system) != 0) {
    fail_errno("cannot use the descriptor");
  }
  const auto size = static_cast<uint64_t>(status.st_size);
  if (system.f_type == DMA_BUF_MAGIC) return {size, true};
  require(S_ISREG(status.st_mode), Code::InvalidArgument,
          "the descriptor is not a regular file, a memfd or a dma-buf");
  const int seals = ::fcntl(file, F_GET_SEALS);
  const bool sealed = system.f_type == TMPFS_MAGIC && seals > 0 && (seals & F_SEAL_SHRINK) != 0;
  return {size, sealed && size <= kMostMappedBytes};
}

// `move` is pread or pwrite.
template <class Move>
void transfer(Move move, int file, std::span<std::byte> bytes, off_t offset,
              std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(move(file, bytes.data(), bytes.size(), offset));
    if (count < 0) fail_errno("cannot use the buffer of '{}'", name);
    require(count > 0, Code::InvalidArgument, "the buffer of '{}' has shrunk; bind another", name);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace

Network::Network(const Device& device, npu_priority priority, UserQuotas& quotas, int file,
                 const std::vector<std::string>& input_names,
                 const std::vector<std::string>& output_names)
    : device_(device), quotas_(quotas), slot_(quotas.networks.take()) {
  const uint64_t file_bytes = examine(file).size;
  memory_ = quotas.memory.take(file_bytes);
  model_ = Model::load_fd(file);
  if (!output_names.empty()) model_ = model_.with_outputs(output_names);
  list_ports(input_names);

  const npu_footprint footprint = model_.footprint(device);
  uint64_t bytes = std::max(file_bytes, model_.info().weight_bytes) +
                   footprint.packed_weight_bytes + footprint.scratch_bytes + footprint.state_bytes;
  for (const Side side : {Side::Input, Side::Output}) {
    for (const Port& port : ports(side)) bytes += port.tensor->size;
  }
  memory_.reset();
  memory_ = quotas.memory.take(bytes);
  session_ = ModelSession(model_, device, {.priority = priority});
  request_ = Request(session_);
}

void Network::list_ports(const std::vector<std::string>& input_names) {
  const size_t inputs = model_.info().input_count;
  std::set<size_t> listed;
  for (size_t position = 0; position < (input_names.empty() ? inputs : input_names.size());
       ++position) {
    const size_t index = input_names.empty() ? position : model_.find_input(input_names[position]);
    inputs_.push_back({model_.input(index), index});
    listed.insert(index);
  }
  require(listed.size() == inputs && inputs_.size() == inputs, Code::InvalidArgument,
          "name each of the model's {} inputs once, or name none", inputs);
  for (size_t index = 0; index < model_.info().output_count; ++index) {
    outputs_.push_back({model_.output(index), index});
  }
}

void Network::bind(Side side, uint32_t index, int file, uint64_t offset) {
  const bool input = side == Side::Input;
  require(index < count(side), Code::InvalidArgument, "there is no {} {}; the network has {}",
          input ? "input" : "output", index, count(side));
  Port& port = (input ? inputs_ : outputs_)[index];
  const uint64_t size = port.tensor->size;
  const FileFacts facts = examine(file);
  require(offset <= facts.size && size <= facts.size - offset, Code::InvalidArgument,
          "'{}' needs {} bytes at offset {}, and the buffer has {}", port.tensor.name(), size,
          offset, facts.size);
  const int flags = ::fcntl(file, F_GETFL);
  require(
      (flags & O_ACCMODE) != (input ? O_WRONLY : O_RDONLY) && (input || (flags & O_APPEND) == 0),
      Code::InvalidArgument, "the buffer of '{}' is not open for {}", port.tensor.name(),
      input ? "reading" : "writing in place");

  Quota::Charge charge = port.bound ? Quota::Charge() : quotas_.buffers.take();
  const auto attach = [&](const Memory& memory) {
    (request_.*(input ? &Request::bind_input : &Request::bind_output))(port.model_index, memory);
  };
  UniqueFd kept;
  std::vector<std::byte> copy;
  if (facts.mappable && size > 0) {
    attach({Buffer::import_fd(device_, file), offset, size});
  } else {
    kept = UniqueFd(::fcntl(file, F_DUPFD_CLOEXEC, 0));
    if (!kept) fail_errno("cannot keep the descriptor");
    copy.resize(size);
    attach(copy);
  }
  if (charge) port.bound = std::move(charge);
  port.file = std::move(kept);
  port.offset = offset;
  port.copy = std::move(copy);
}

void Network::run(uint64_t ticket, Duration timeout) {
  require(ticket == cancellations_, Code::Cancelled, "the job was cancelled");
  for (Port& port : inputs_) {
    transfer(::pread, port.file.get(), port.copy, port.offset, port.tensor.name());
  }
  request_.set_timeout(timeout);
  request_.submit();
  // A cancellation just before the submission found no job.
  if (ticket != cancellations_) request_.cancel();
  request_.wait();
  for (Port& port : outputs_) {
    transfer(::pwrite, port.file.get(), port.copy, port.offset, port.tensor.name());
  }
}

void Network::cancel() {
  ++cancellations_;
  npu_request_cancel(request_.get());
}

}  // namespace npu::manager
