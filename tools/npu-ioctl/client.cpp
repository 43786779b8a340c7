// SPDX-License-Identifier: MIT
#include "tools/npu-ioctl/client.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xf86drm.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/mapping.h"
#include "base/text.h"

// Makes the ioctl DRM_IOCTL_NPU_<name>, and names it if it fails.
#define NPU_CALL(name, ...) call(#name, DRM_IOCTL_NPU_##name, __VA_ARGS__)
// Prints a field under the name that it has in the header.
#define NPU_PRINT(structure, field) print(#field, (structure).field)

namespace npu::ioctl_tool {
namespace {

template <class Value>
void print(const char* name, const Value& value) {
  print_to(stdout, "{}: {}\n", name, value);
}

template <size_t Size>
void print(const char* name, const char (&text)[Size]) {
  print(name, printable({text, strnlen(text, Size)}));
}

uint64_t address_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

Mapping map_file(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) fail_errno("cannot open {}", printable(path));
  require(S_ISREG(status.st_mode), Code::InvalidArgument, "{} is not a regular file",
          printable(path));
  return {static_cast<size_t>(status.st_size), PROT_READ, MAP_PRIVATE, file.get()};
}

int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

const char* status_name(uint32_t status) {
  switch (status) {
    case DRM_NPU_STATUS_OK:
      return "ok";
    case DRM_NPU_STATUS_CANCELLED:
      return "cancelled";
    case DRM_NPU_STATUS_DEPENDENCY_FAILED:
      return "dependency failed";
    case DRM_NPU_STATUS_TIMEOUT:
      return "timeout";
    case DRM_NPU_STATUS_FAULT:
      return "fault";
    case DRM_NPU_STATUS_BAD_PROGRAM:
      return "bad program";
    case DRM_NPU_STATUS_BAD_ARGUMENTS:
      return "bad arguments";
    case DRM_NPU_STATUS_NO_MEMORY:
      return "no memory";
    case DRM_NPU_STATUS_STATE_LOST:
      return "state lost";
    case DRM_NPU_STATUS_FAILED:
      return "failed";
    case DRM_NPU_STATUS_HUNG:
      return "hung";
    case DRM_NPU_STATUS_RESET:
      return "reset";
    case DRM_NPU_STATUS_DEVICE_LOST:
      return "device lost";
    default:
      return "unknown";
  }
}

template <class Action>
void print_times(const char* name, uint32_t count, Action action) {
  std::vector<double> microseconds(count);
  action();
  for (double& time : microseconds) {
    const int64_t start = now_ns();
    action();
    time = static_cast<double>(now_ns() - start) / 1000;
  }
  std::sort(microseconds.begin(), microseconds.end());
  print_to(stdout, "{0}_min_us: {1:.1f}\n{0}_median_us: {2:.1f}\n{0}_p99_us: {3:.1f}\n", name,
           microseconds.front(), microseconds[count / 2], microseconds[size_t{count} * 99 / 100]);
}

}  // namespace

Client::Client(const std::string& node) : file_(open(node.c_str(), O_RDWR | O_CLOEXEC)) {
  if (!file_ && errno == ENOENT) {
    fail(Code::NotFound, "there is no {}: run this under npu-vm, or after `make load`",
         printable(node));
  }
  if (!file_) fail_errno("cannot open {}", printable(node));
  // Another driver gives its own meaning to our ioctl numbers.
  const std::unique_ptr<drmVersion, void (*)(drmVersion*)> version(drmGetVersion(file_.get()),
                                                                   drmFreeVersion);
  require(version && std::string_view(version->name) == DRM_NPU_DRIVER_NAME, Code::InvalidArgument,
          "{} is not a device of npu.ko", printable(node));
}

template <class Argument>
Argument Client::call(const char* name, unsigned long request, Argument argument) const {
  if (drmIoctl(file_.get(), request, &argument) != 0) {
    fail_errno("{} failed with {}", name, strerrorname_np(errno));
  }
  return argument;
}

template <class Answer>
Answer Client::ask(uint32_t type) const {
  Answer answer{};
  NPU_CALL(QUERY, drm_npu_query{type, sizeof answer, address_of(&answer)});
  return answer;
}

void Client::print_device() const {
  const auto device = ask<drm_npu_device_info>(DRM_NPU_QUERY_DEVICE);
  print_to(stdout, "contract: {}.{}\n", device.contract_major, device.contract_minor);
  print_to(stdout, "transport: {}\n", device.transport == DRM_NPU_TRANSPORT_PCI ? "pci" : "local");
  print_to(stdout, "capabilities: {:#x}\n", device.capabilities);
  NPU_PRINT(device, firmware_version);
  NPU_PRINT(device, program_version);
  NPU_PRINT(device, isa);
  NPU_PRINT(device, cores);
  NPU_PRINT(device, preferred_block);
  NPU_PRINT(device, memory_size);
  NPU_PRINT(device, int8_macs_per_second);
  NPU_PRINT(device, float_macs_per_second);
}

void Client::print_limits() const {
  const auto limits = ask<drm_npu_limits>(DRM_NPU_QUERY_LIMITS);
  NPU_PRINT(limits, buffer_bytes);
  NPU_PRINT(limits, device_memory);
  NPU_PRINT(limits, image_size);
  NPU_PRINT(limits, buffers);
  NPU_PRINT(limits, programs);
  NPU_PRINT(limits, queues);
  NPU_PRINT(limits, queued_jobs);
  NPU_PRINT(limits, kept_results);
  NPU_PRINT(limits, jobs_per_submit);
  NPU_PRINT(limits, ranges_per_job);
  NPU_PRINT(limits, syncs_per_job);
  NPU_PRINT(limits, arguments_size);
  NPU_PRINT(limits, default_timeout_us);
  NPU_PRINT(limits, max_timeout_us);
}

void Client::print_usage() const {
  const auto usage = ask<drm_npu_usage>(DRM_NPU_QUERY_USAGE);
  NPU_PRINT(usage, buffer_bytes);
  NPU_PRINT(usage, device_memory);
  NPU_PRINT(usage, busy_ns);
  NPU_PRINT(usage, buffers);
  NPU_PRINT(usage, programs);
  NPU_PRINT(usage, queues);
  NPU_PRINT(usage, resets_caused);
  NPU_PRINT(usage, device_resets);
  NPU_PRINT(usage, banned);
}

void Client::query(const Step& step) {
  if (step.kind == "limits") {
    print_limits();
  } else if (step.kind == "usage") {
    print_usage();
  } else {
    print_device();
  }
}

void Client::create_buffer(const Step& step) {
  const uint32_t flags = step.read_only ? DRM_NPU_BO_READ_ONLY : 0;
  buffer_ = NPU_CALL(BO_CREATE, drm_npu_bo_create{step.size, flags}).handle;
  print("buffer", buffer_);
}

void Client::describe_buffer(const Step& step) {
  const auto info = NPU_CALL(BO_INFO, drm_npu_bo_info{step.buffer.value_or(buffer_)});
  NPU_PRINT(info, size);
  print_to(stdout, "flags: {:#x}\nmmap_offset: {:#x}\n", info.flags, info.mmap_offset);
}

void Client::close_buffer(const Step& step) {
  call("GEM_CLOSE", DRM_IOCTL_GEM_CLOSE, drm_gem_close{step.buffer.value_or(buffer_)});
}

void Client::create_queue(const Step& step) {
  uint32_t priority = DRM_NPU_PRIORITY_NORMAL;
  if (step.kind == "low") priority = DRM_NPU_PRIORITY_LOW;
  if (step.kind == "high") priority = DRM_NPU_PRIORITY_HIGH;
  queue_ = NPU_CALL(QUEUE_CREATE, drm_npu_queue_create{priority}).queue;
  print("queue", queue_);
}

void Client::describe_queue(const Step& step) {
  const auto state = NPU_CALL(QUEUE_STATE, drm_npu_queue_state{step.queue.value_or(queue_)});
  print("failure", state.failure == 0 ? "none" : status_name(state.failure));
  NPU_PRINT(state, submitted);
  NPU_PRINT(state, completed);
}

void Client::destroy_queue(const Step& step) {
  NPU_CALL(QUEUE_DESTROY, drm_npu_queue_destroy{step.queue.value_or(queue_)});
}

void Client::load_program(const Step& step) {
  const Mapping image = map_file(step.file);
  const auto load =
      NPU_CALL(PROGRAM_LOAD, drm_npu_program_load{address_of(image.data()), image.size(),
                                                  step.memory, step.queue.value_or(queue_)});
  program_ = load.program;
  sequence_ = load.sequence;
  print("program", program_);
  print("sequence", sequence_);
}

void Client::unload_program(const Step& step) {
  NPU_CALL(PROGRAM_UNLOAD, drm_npu_program_unload{step.program.value_or(program_)});
}

uint64_t Client::submit_job(uint32_t queue, const drm_npu_job& job) const {
  return NPU_CALL(SUBMIT, drm_npu_submit{queue, 0, {address_of(&job), 1, sizeof job}}).sequence;
}

void Client::submit(const Step& step) {
  std::vector<drm_npu_range> ranges;
  const auto add_ranges = [&](const std::vector<uint32_t>& handles, uint32_t access) {
    for (const uint32_t handle : handles) {
      ranges.push_back({handle, access, 0, NPU_CALL(BO_INFO, drm_npu_bo_info{handle}).size});
    }
  };
  add_ranges(step.reads, DRM_NPU_RANGE_READ);
  add_ranges(step.writes, DRM_NPU_RANGE_WRITE);
  const Mapping arguments = step.file.empty() ? Mapping() : map_file(step.file);

  drm_npu_job job{
      .type = DRM_NPU_JOB_NOP,
      .timeout_us = step.timeout_us,
      .ranges = {address_of(ranges.data()), static_cast<uint32_t>(ranges.size()),
                 sizeof(drm_npu_range)},
      .arguments = address_of(arguments.data()),
      .arguments_size = static_cast<uint32_t>(std::min<size_t>(arguments.size(), UINT32_MAX)),
      .busy_us = step.busy_us};
  if (step.kind == "copy") job.type = DRM_NPU_JOB_COPY;
  if (step.kind == "run") job.type = DRM_NPU_JOB_RUN;
  job.program = step.program.value_or(step.kind == "run" ? program_ : 0);
  sequence_ = submit_job(step.queue.value_or(queue_), job);
  print("sequence", sequence_);
}

void Client::wait(const Step& step) {
  char message[DRM_NPU_MESSAGE_SIZE] = {};
  const int64_t deadline = step.wait_ms ? now_ns() + *step.wait_ms * int64_t{1'000'000} : INT64_MAX;
  const drm_npu_result result =
      NPU_CALL(WAIT, drm_npu_wait{step.queue.value_or(queue_), sizeof message,
                                  step.sequence.value_or(sequence_), deadline, address_of(message)})
          .result;
  print("status", status_name(result.status));
  if (message[0] != 0) print("message", message);
  NPU_PRINT(result, restarts);
  print("total_ns", result.end_ns - result.submit_ns);
  NPU_PRINT(result, device_wait_ns);
  NPU_PRINT(result, transfer_ns);
  NPU_PRINT(result, compute_ns);
}

void Client::cancel(const Step& step) {
  NPU_CALL(CANCEL,
           drm_npu_cancel{step.queue.value_or(queue_), 0, step.sequence.value_or(sequence_)});
}

void Client::ping(const Step& /*step*/) {
  NPU_PRINT(NPU_CALL(PING, drm_npu_ping{}), round_trip_ns);
}

void Client::measure_round_trips(const Step& step) {
  print_times("ping", step.count, [&] { NPU_CALL(PING, drm_npu_ping{}); });
  const uint32_t queue =
      NPU_CALL(QUEUE_CREATE, drm_npu_queue_create{DRM_NPU_PRIORITY_NORMAL}).queue;
  print_times("job", step.count, [&] {
    const uint64_t sequence = submit_job(queue, {.type = DRM_NPU_JOB_NOP});
    const uint32_t status =
        NPU_CALL(WAIT, drm_npu_wait{queue, 0, sequence, INT64_MAX}).result.status;
    require(status == DRM_NPU_STATUS_OK, Code::DeviceFault, "an empty job ended as: {}",
            status_name(status));
  });
  NPU_CALL(QUEUE_DESTROY, drm_npu_queue_destroy{queue});
}

}  // namespace npu::ioctl_tool
