// SPDX-License-Identifier: MIT
#include "userspace/runtime/kernel/node.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <xf86drm.h>

#include <array>

#include "base/error.h"
#include "firmware/control/scheduler.h"
#include "userspace/runtime/job.h"

namespace npu::runtime {
namespace {

constexpr int kDriverMajorVersion = 1;
constexpr unsigned kAccelDeviceMajor = 261;

template <class Release>
Handle own(uint32_t id, Release release) {
  struct Owner {
    uint32_t id;
    Release release;
    Owner(uint32_t owned, Release action) : id(owned), release(action) {}
    Owner(const Owner&) = delete;
    ~Owner() { release(id); }
  };
  const auto owner = std::make_shared<Owner>(id, release);
  return {owner, &owner->id};
}

[[noreturn]] void fail_device_lost(const std::string& path) {
  fail(Code::DeviceLost, "{} is gone or no longer answers; open a device again", path);
}

[[noreturn]] void fail_job(uint32_t status, std::string_view reason, int64_t timeout_ns,
                           const std::string& path) {
  const std::string_view separator = reason.empty() ? "" : ": ";
  switch (status) {
    case DRM_NPU_STATUS_CANCELLED:
      fail_cancelled();
    case DRM_NPU_STATUS_DEPENDENCY_FAILED:
      fail_predecessor();
    case DRM_NPU_STATUS_TIMEOUT:
      fail_timed_out(timeout_ns);
    case DRM_NPU_STATUS_HUNG:
      fail(Code::Timeout, "the job hung or crashed the device, which was reset");
    case DRM_NPU_STATUS_FAULT:
      fail(Code::DeviceFault, "the job made a forbidden memory access{}{}", separator, reason);
    case DRM_NPU_STATUS_BAD_PROGRAM:
      fail(Code::InvalidModel, "the device refuses the model{}{}", separator, reason);
    case DRM_NPU_STATUS_BAD_ARGUMENTS:
      fail(Code::InvalidArgument, "the device refuses the bindings{}{}", separator, reason);
    case DRM_NPU_STATUS_NO_MEMORY:
      fail(Code::OutOfMemory, "the device has no memory for the model{}{}", separator, reason);
    case DRM_NPU_STATUS_STATE_LOST:
      fail_state_lost();
    case DRM_NPU_STATUS_FAILED:
      fail(Code::InvalidArgument, "the job failed on its data{}{}", separator, reason);
    case DRM_NPU_STATUS_RESET:
      fail_reset();
    case DRM_NPU_STATUS_DEVICE_LOST:
      fail_device_lost(path);
    default:
      fail(Code::DeviceFault, "the job ended with status {}{}{}", status, separator, reason);
  }
}

}  // namespace

Node::Node(std::string path) : path_(std::move(path)) {
  // Opening another kind of device, or sending it our ioctls, could do anything.
  struct stat status{};
  if (::stat(path_.c_str(), &status) != 0) {
    fail_errno("cannot find the device \"{}\" (name \"embedded\" or a node in /dev/accel)", path_);
  }
  require(S_ISCHR(status.st_mode) && major(status.st_rdev) == kAccelDeviceMajor,
          Code::InvalidArgument,
          "{} is not an accelerator; name \"embedded\" or a node in /dev/accel", path_);
  fd_ = UniqueFd(::open(path_.c_str(), O_RDWR | O_CLOEXEC));
  if (!fd_ && errno == EACCES) {
    fail(Code::PermissionDenied,
         "no permission to open {}; join the group that owns it, or set NPU_DEVICE=embedded",
         path_);
  }
  if (!fd_) fail_errno("cannot open {}", path_);
  check_driver();
  query(DRM_NPU_QUERY_DEVICE, &description_, sizeof description_);
  query(DRM_NPU_QUERY_LIMITS, &limits_, sizeof limits_);
}

void Node::check_driver() {
  const std::unique_ptr<drmVersion, void (*)(drmVersion*)> version(::drmGetVersion(fd_.get()),
                                                                   ::drmFreeVersion);
  if (!version) fail_errno("cannot identify the driver of {}", path_);
  const std::string_view name(version->name, version->name_len);
  require(name == DRM_NPU_DRIVER_NAME, Code::InvalidArgument, "{} is driven by {}, not by npu.ko",
          path_, name);
  driver_version_ = formatted("{}.{}.{}", version->version_major, version->version_minor,
                              version->version_patchlevel);
  require(version->version_major == kDriverMajorVersion, Code::Version,
          "npu.ko has interface {}, and libnpu " NPU_LIBRARY_VERSION
          " needs {}.x; update the older one",
          driver_version_, kDriverMajorVersion);
}

int Node::call(unsigned long request, void* argument) const {
  return ::drmIoctl(fd_.get(), request, argument) == 0 ? 0 : errno;
}

void Node::check(int error, const char* action) const {
  if (error == 0) return;
  if (error == ENODEV) fail_device_lost(path_);
  if (error == ENOSPC) {
    fail(Code::LimitExceeded,
         "cannot {}: the device or this user's share of it is full, or this client has its {} "
         "buffers or {} sessions; destroy some",
         action, limits_.buffers, std::min(limits_.queues, limits_.programs));
  }
  errno = error;
  fail_errno("cannot {} on {}", action, path_);
}

void Node::query(uint32_t type, void* answer, uint32_t size) const {
  drm_npu_query query{.type = type, .size = size, .pointer = reinterpret_cast<uintptr_t>(answer)};
  check(call(DRM_IOCTL_NPU_QUERY, &query), "query the device");
}

Handle Node::share_buffer(std::unique_lock<std::mutex> lock, uint32_t handle) {
  ++buffer_owners_[handle];
  lock.unlock();
  return own(handle, [this](uint32_t id) {
    const std::scoped_lock guard(buffers_mutex_);
    const auto entry = buffer_owners_.find(id);
    if (--entry->second > 0) return;
    buffer_owners_.erase(entry);
    ::drmCloseBufferHandle(fd_.get(), id);
  });
}

MappedBuffer Node::create_buffer(uint64_t size) {
  drm_npu_bo_create create{.size = size};
  const int error = call(DRM_IOCTL_NPU_BO_CREATE, &create);
  require(error != ENOMEM, Code::OutOfMemory,
          "no memory for a buffer of {} bytes; a client's buffers may take {} in all", size,
          limits_.buffer_bytes);
  check(error, "make a buffer");
  Handle handle = share_buffer(std::unique_lock(buffers_mutex_), create.handle);
  return {std::move(handle), Mapping(create.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd_.get(),
                                     static_cast<int64_t>(create.mmap_offset))};
}

Handle Node::import_buffer(int dma_buf) {
  std::unique_lock lock(buffers_mutex_);
  uint32_t handle = 0;
  check(::drmPrimeFDToHandle(fd_.get(), dma_buf, &handle) == 0 ? 0 : errno, "import the dma-buf");
  return share_buffer(std::move(lock), handle);
}

UniqueFd Node::export_buffer(uint32_t handle) const {
  int fd = -1;
  check(::drmPrimeHandleToFD(fd_.get(), handle, DRM_CLOEXEC | DRM_RDWR, &fd) == 0 ? 0 : errno,
        "export the buffer");
  return UniqueFd(fd);
}

Handle Node::create_queue(uint32_t priority) const {
  drm_npu_queue_create create{.priority = priority};
  const int error = call(DRM_IOCTL_NPU_QUEUE_CREATE, &create);
  require(error != EACCES, Code::PermissionDenied,
          "high priority needs CAP_SYS_NICE; use normal priority");
  check(error, "make a queue");
  return own(create.queue, [this](uint32_t id) {
    drm_npu_queue_destroy destroy{.queue = id};
    call(DRM_IOCTL_NPU_QUEUE_DESTROY, &destroy);
  });
}

Handle Node::create_syncobj() const {
  uint32_t handle = 0;
  check(::drmSyncobjCreate(fd_.get(), 0, &handle) == 0 ? 0 : errno, "make a syncobj");
  return own(handle, [this](uint32_t id) { ::drmSyncobjDestroy(fd_.get(), id); });
}

Handle Node::load_program(drm_npu_program_load& load) const {
  const int error = call(DRM_IOCTL_NPU_PROGRAM_LOAD, &load);
  require(error != E2BIG, Code::LimitExceeded, "the compiled model has {} bytes, and {} takes {}",
          load.image_size, path_, limits_.image_size);
  require(error != ENOMEM, Code::OutOfMemory,
          "the model needs {} bytes, and the device or this user's share of it is full, or this "
          "client has used its {}; destroy a session",
          load.image_size + load.memory_size, limits_.device_memory);
  check(error, "load the model");
  return own(load.program, [this](uint32_t id) {
    drm_npu_program_unload unload{.program = id};
    call(DRM_IOCTL_NPU_PROGRAM_UNLOAD, &unload);
  });
}

bool Node::submit(drm_npu_submit& submit) const {
  const int error = call(DRM_IOCTL_NPU_SUBMIT, &submit);
  if (error == ECANCELED) return false;
  require(error != EPERM, Code::PermissionDenied,
          "the model or this client has reset {} too often, and is banned; open the device again",
          path_);
  require(error != EINVAL, Code::InvalidArgument,
          "{} refuses the job: a fence must be a sync_file, and an output may not share its "
          "bytes with another import of the same dma-buf",
          path_);
  check(error, "submit the job");
  return true;
}

Waited Node::wait(uint32_t queue, uint64_t sequence, Deadline deadline, int64_t timeout_ns,
                  drm_npu_result& result) const {
  std::array<char, DRM_NPU_MESSAGE_SIZE> reason{};
  drm_npu_wait wait{.queue = queue,
                    .message_size = reason.size(),
                    .sequence = sequence,
                    .deadline_ns = deadline,
                    .message = reinterpret_cast<uintptr_t>(reason.data())};
  // Not drmIoctl(), which would carry on after a signal.
  const int error = ::ioctl(fd_.get(), DRM_IOCTL_NPU_WAIT, &wait) == 0 ? 0 : errno;
  if (error == ETIME) return Waited::TimedOut;
  if (error == EINTR) return Waited::Interrupted;
  check(error, "wait for the job");
  result = wait.result;
  if (result.status != DRM_NPU_STATUS_OK) fail_job(result.status, reason.data(), timeout_ns, path_);
  return Waited::Arrived;
}

void Node::outlast(uint32_t queue, uint64_t sequence) const {
  drm_npu_wait wait{.queue = queue, .sequence = sequence, .deadline_ns = kNever};
  call(DRM_IOCTL_NPU_WAIT, &wait);
}

void Node::cancel(uint32_t queue, uint64_t sequence) const {
  drm_npu_cancel cancel{.queue = queue, .sequence = sequence};
  call(DRM_IOCTL_NPU_CANCEL, &cancel);
}

}  // namespace npu::runtime
