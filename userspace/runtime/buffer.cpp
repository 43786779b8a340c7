// SPDX-License-Identifier: MIT
#include "userspace/runtime/buffer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <limits>

#include "base/error.h"

namespace npu::runtime {
namespace {

bool is_dma_buf(int fd) {
  struct statfs system{};
  return ::fstatfs(fd, &system) == 0 && system.f_type == DMA_BUF_MAGIC;
}

bool is_writable(int fd) {
  const int seals = ::fcntl(fd, F_GET_SEALS);
  const bool sealed = seals > 0 && (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) != 0;
  return (::fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR && !sealed;
}

void map_import(Buffer& buffer) {
  const bool dma_buf = buffer.kind == Buffer::Kind::DmaBuf;
  try {
    buffer.mapping = Mapping(buffer.size, PROT_READ | (buffer.writable ? PROT_WRITE : 0),
                             MAP_SHARED, buffer.fd.get());
  } catch (const Failure& failure) {
    // A driver may share memory with devices and not with the CPU.
    if (!dma_buf || failure.code() == Code::OutOfMemory) throw;
  }
}

}  // namespace

UniqueFd duplicate(int fd) {
  UniqueFd copy(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_errno("cannot use descriptor {}", fd);
  return copy;
}

Buffer::Buffer(std::shared_ptr<Device> owner, Kind origin, uint64_t bytes)
    : device(std::move(owner)), kind(origin), size(bytes) {
  device->buffers.add(size);
}

Buffer::~Buffer() {
  device->buffers.remove(size);
}

std::shared_ptr<Buffer> Buffer::create(std::shared_ptr<Device> device, uint64_t size,
                                       bool exportable) {
  require(size > 0, Code::InvalidArgument, "a buffer needs at least one byte");
  require(size <= std::numeric_limits<int64_t>::max(), Code::LimitExceeded,
          "the buffer size {} does not fit in 63 bits", size);
  auto buffer = std::make_shared<Buffer>(std::move(device), Kind::Allocated, size);
  buffer->exportable = exportable;
  buffer->device->allocate(*buffer);
  return buffer;
}

std::shared_ptr<Buffer> Buffer::import(std::shared_ptr<Device> device, int fd) {
  UniqueFd copy = duplicate(fd);
  struct stat status{};
  if (::fstat(fd, &status) != 0) fail_errno("cannot use descriptor {}", fd);
  const bool dma_buf = is_dma_buf(fd);
  require(dma_buf || S_ISREG(status.st_mode), Code::InvalidArgument,
          "descriptor {} is not a dma-buf, a memfd or a file", fd);
  require(status.st_size > 0, Code::InvalidArgument, "the file of descriptor {} is empty", fd);

  auto buffer = std::make_shared<Buffer>(std::move(device), dma_buf ? Kind::DmaBuf : Kind::File,
                                         status.st_size);
  buffer->fd = std::move(copy);
  buffer->writable = is_writable(fd);
  map_import(*buffer);
  if (dma_buf) buffer->device->attach(*buffer);
  return buffer;
}

UniqueFd Buffer::export_fd() const {
  require(exportable, Code::InvalidArgument,
          "the buffer cannot be exported; create it with NPU_BUFFER_EXPORTABLE");
  return kind == Kind::Allocated ? device->export_buffer(*this) : duplicate(fd.get());
}

}  // namespace npu::runtime
