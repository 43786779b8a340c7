// SPDX-License-Identifier: MIT
#include "tests/kernel/support/client.h"

#include <npu_device.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <ctime>

namespace npu::test {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

// Whole-span calls keep large buffers quick on an emulated CPU. The period is prime, so that pages
// in the wrong order show.
constexpr size_t kPeriod = 4099;

std::vector<std::byte> pattern(uint32_t seed) {
  std::vector<std::byte> bytes(kPeriod);
  for (std::byte& byte : bytes) {
    seed = seed * 1664525 + 1013904223;
    byte = static_cast<std::byte>(seed >> 24);
  }
  return bytes;
}

bool repeats(std::span<const std::byte> bytes, const std::vector<std::byte>& period) {
  for (size_t at = 0; at < bytes.size(); at += kPeriod) {
    if (std::memcmp(&bytes[at], period.data(), std::min(kPeriod, bytes.size() - at)) != 0) {
      return false;
    }
  }
  return true;
}

std::vector<drm_npu_job> describe_all(const std::vector<Job>& jobs) {
  std::vector<drm_npu_job> described;
  described.reserve(jobs.size());
  for (const Job& job : jobs) described.push_back(job.describe());
  return described;
}

template <class Answer>
Answer query(int fd, uint32_t type) {
  Answer answer{};
  call(fd, DRM_IOCTL_NPU_QUERY, drm_npu_query{type, sizeof answer, address_of(&answer)});
  return answer;
}

}  // namespace

int64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

int64_t patient_deadline() {
  return now_ns() + kPatienceSeconds * kSecond;
}

void fill(std::span<std::byte> bytes, uint32_t seed) {
  const std::vector<std::byte> period = pattern(seed);
  for (size_t at = 0; at < bytes.size(); at += kPeriod) {
    std::memcpy(&bytes[at], period.data(), std::min(kPeriod, bytes.size() - at));
  }
}

bool holds(std::span<const std::byte> bytes, uint32_t seed) {
  return !bytes.empty() && repeats(bytes, pattern(seed));
}

bool is_zero(std::span<const std::byte> bytes) {
  return !bytes.empty() && repeats(bytes, std::vector<std::byte>(kPeriod));
}

Job Job::nop(uint32_t busy_us) {
  return {{.type = DRM_NPU_JOB_NOP, .busy_us = busy_us}};
}

Job Job::endless() {
  return nop(UINT32_MAX).with_timeout(NPU_MAX_TIMEOUT_US);
}

Job Job::copy(drm_npu_range from, drm_npu_range to) {
  return {{.type = DRM_NPU_JOB_COPY, .timeout_us = NPU_MAX_TIMEOUT_US}, {from, to}};
}

Job& Job::with_flags(uint32_t flags) {
  fields.flags = flags;
  return *this;
}

Job& Job::with_timeout(uint32_t microseconds) {
  fields.timeout_us = microseconds;
  return *this;
}

Job& Job::using_range(drm_npu_range range) {
  ranges.push_back(range);
  return *this;
}

Job& Job::after(uint32_t syncobj, uint64_t point) {
  syncs.push_back({syncobj, 0, point});
  return *this;
}

Job& Job::after_file(int sync_file) {
  syncs.push_back({static_cast<uint32_t>(sync_file), DRM_NPU_SYNC_FILE, 0});
  return *this;
}

Job& Job::signalling(uint32_t syncobj, uint64_t point) {
  syncs.push_back({syncobj, DRM_NPU_SYNC_SIGNAL, point});
  return *this;
}

drm_npu_job Job::describe() const {
  drm_npu_job job = fields;
  job.ranges = array_of(ranges);
  job.syncs = array_of(syncs);
  job.arguments = address_of(arguments.data());
  job.arguments_size = static_cast<uint32_t>(arguments.size());
  return job;
}

uint64_t Queue::submit_all(const std::vector<Job>& jobs) const {
  const std::vector<drm_npu_job> described = describe_all(jobs);
  return call(fd, DRM_IOCTL_NPU_SUBMIT, drm_npu_submit{id, 0, array_of(described)}).sequence;
}

int Queue::submit_all_error(const std::vector<Job>& jobs) const {
  const std::vector<drm_npu_job> described = describe_all(jobs);
  return ioctl_error(fd, DRM_IOCTL_NPU_SUBMIT, drm_npu_submit{id, 0, array_of(described)});
}

drm_npu_result Queue::wait(uint64_t sequence) const {
  return call(fd, DRM_IOCTL_NPU_WAIT, drm_npu_wait{id, 0, sequence, patient_deadline()}).result;
}

std::string Queue::message(uint64_t sequence) const {
  char text[DRM_NPU_MESSAGE_SIZE] = {};
  call(fd, DRM_IOCTL_NPU_WAIT,
       drm_npu_wait{id, sizeof text, sequence, patient_deadline(), address_of(text)});
  return text;
}

bool Queue::stays_pending(uint64_t sequence) const {
  const drm_npu_wait wait{id, 0, sequence, now_ns() + kSecond / 20};
  return ioctl_error(fd, DRM_IOCTL_NPU_WAIT, wait) == ETIME;
}

void Queue::cancel(uint64_t sequence) const {
  call(fd, DRM_IOCTL_NPU_CANCEL, drm_npu_cancel{id, 0, sequence});
}

drm_npu_queue_state Queue::state() const {
  return call(fd, DRM_IOCTL_NPU_QUEUE_STATE, drm_npu_queue_state{id});
}

void Queue::destroy() const {
  call(fd, DRM_IOCTL_NPU_QUEUE_DESTROY, drm_npu_queue_destroy{id});
}

Client::Client(int device_number) {
  const std::string node = formatted("/dev/accel/accel{}", device_number);
  file_ = UniqueFd(open(node.c_str(), O_RDWR | O_CLOEXEC));
  if (!file_) fail_errno("cannot open {}; these tests run under npu-vm", node);
}

drm_npu_device_info Client::device() const {
  return query<drm_npu_device_info>(fd(), DRM_NPU_QUERY_DEVICE);
}

drm_npu_limits Client::limits() const {
  return query<drm_npu_limits>(fd(), DRM_NPU_QUERY_LIMITS);
}

drm_npu_usage Client::usage() const {
  return query<drm_npu_usage>(fd(), DRM_NPU_QUERY_USAGE);
}

Buffer Client::create_buffer(uint64_t size, uint32_t flags) const {
  const auto made = call(fd(), DRM_IOCTL_NPU_BO_CREATE, drm_npu_bo_create{size, flags});
  return {made.handle, flags, made.size, made.mmap_offset,
          Mapping(made.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd(),
                  static_cast<int64_t>(made.mmap_offset))};
}

Buffer Client::filled_buffer(uint32_t seed, uint64_t size, uint32_t flags) const {
  Buffer buffer = create_buffer(size, flags);
  fill(buffer.bytes(), seed);
  return buffer;
}

void Client::close_buffer(uint32_t handle) const {
  call(fd(), DRM_IOCTL_GEM_CLOSE, drm_gem_close{handle});
}

UniqueFd Client::export_buffer(const Buffer& buffer, uint32_t flags) const {
  return UniqueFd(
      call(fd(), DRM_IOCTL_PRIME_HANDLE_TO_FD, drm_prime_handle{buffer.handle, flags}).fd);
}

int Client::import_error(int dma_buf) const {
  return ioctl_error(fd(), DRM_IOCTL_PRIME_FD_TO_HANDLE, drm_prime_handle{.fd = dma_buf});
}

Buffer Client::import_buffer(int dma_buf) const {
  const auto prime = call(fd(), DRM_IOCTL_PRIME_FD_TO_HANDLE, drm_prime_handle{.fd = dma_buf});
  const auto info = call(fd(), DRM_IOCTL_NPU_BO_INFO, drm_npu_bo_info{prime.handle});
  return {info.handle, info.flags, info.size, info.mmap_offset};
}

Queue Client::create_queue(uint32_t priority) const {
  return {fd(), call(fd(), DRM_IOCTL_NPU_QUEUE_CREATE, drm_npu_queue_create{priority}).queue};
}

uint32_t Client::create_syncobj(uint32_t flags) const {
  return call(fd(), DRM_IOCTL_SYNCOBJ_CREATE, drm_syncobj_create{.flags = flags}).handle;
}

UniqueFd Client::export_sync_file(uint32_t syncobj) const {
  int sync_file = -1;
  if (drmSyncobjExportSyncFile(fd(), syncobj, &sync_file) != 0) fail_errno("export a sync_file");
  return UniqueFd(sync_file);
}

void Client::import_sync_file(uint32_t syncobj, int sync_file) const {
  if (drmSyncobjImportSyncFile(fd(), syncobj, sync_file) != 0) fail_errno("import a sync_file");
}

bool Client::works() const {
  const Queue queue = create_queue();
  const Buffer source = filled_buffer(1);
  const Buffer target = create_buffer();
  const uint32_t status = queue.run(Job::copy(source.read(), target.write()));
  queue.destroy();
  close_buffer(source.handle);
  close_buffer(target.handle);
  return status == DRM_NPU_STATUS_OK && holds(target.bytes(), 1);
}

}  // namespace npu::test
