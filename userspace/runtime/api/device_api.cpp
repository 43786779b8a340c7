// SPDX-License-Identifier: MIT
#include <algorithm>
#include <array>

#include "userspace/runtime/api/boundary.h"
#include "userspace/runtime/buffer.h"
#include "userspace/runtime/device.h"

using namespace npu::runtime;
using npu::Code;
using npu::require;

namespace {

constexpr std::array kStatusNames{
    "ok",
    "invalid argument",
    "invalid model",
    "unsupported",
    "not found",
    "permission denied",
    "limit exceeded",
    "out of memory",
    "I/O error",
    "busy",
    "timeout",
    "cancelled",
    "device fault",
    "device lost",
    "interrupted",
    "version mismatch",
    "state lost",
    "internal error",
};
static_assert(kStatusNames.size() == NPU_INTERNAL + 1);
static_assert(NPU_INTERNAL == static_cast<int>(Code::Internal));

const std::shared_ptr<Device>& device_of(const npu_device* handle) {
  return present(handle, "the device").device;
}

}  // namespace

const char* npu_version() {
  return NPU_LIBRARY_VERSION;
}

const char* npu_status_name(npu_status status) {
  const auto index = static_cast<size_t>(status);
  return index < kStatusNames.size() ? kStatusNames[index] : "unknown status";
}

const char* npu_last_error() {
  return last_error();
}

npu_status npu_list_devices(npu_device_name* out_names, size_t capacity, size_t* out_count) {
  return guarded([&] {
    const std::span slots = array_of(out_names, capacity, "out_names");
    const std::vector<std::string> names = Device::list();
    present(out_count, "out_count") = names.size();
    for (size_t index = 0; index < std::min(names.size(), capacity); ++index) {
      slots[index] = {};
      names[index].copy(slots[index].text, sizeof slots[index].text - 1);
    }
  });
}

npu_status npu_device_open(const char* name, npu_device** out_device) {
  return create(out_device, [&] { return new npu_device{Device::open(name)}; });
}

void npu_device_destroy(npu_device* device) {
  delete device;
}

const npu_device_info* npu_device_get_info(const npu_device* device) {
  return device != nullptr ? &device->device->info() : nullptr;
}

npu_status npu_device_peak_rate(const npu_device* device, npu_peak_rate* out_rate) {
  return guarded([&] { write_struct(out_rate, device_of(device)->peak_rate(), "npu_peak_rate"); });
}

npu_status npu_device_usage(const npu_device* device, npu_usage* out_usage) {
  return guarded([&] {
    const Device& used = *device_of(device);
    write_struct(out_usage,
                 {.sessions = used.sessions.count,
                  .buffers = used.buffers.count,
                  .session_bytes = used.sessions.bytes,
                  .buffer_bytes = used.buffers.bytes},
                 "npu_usage");
  });
}

npu_status npu_device_inject(npu_device* device, npu_injection injection) {
  return guarded([&] {
    require(injection >= NPU_INJECT_TIMEOUT && injection <= NPU_INJECT_RESET, Code::InvalidArgument,
            "{} is not an npu_injection", static_cast<int>(injection));
    device_of(device)->inject(injection);
  });
}

npu_status npu_buffer_create(npu_device* device, uint64_t size, uint32_t flags,
                             npu_buffer** out_buffer) {
  return create(out_buffer, [&] {
    check_flags(flags, NPU_BUFFER_EXPORTABLE);
    return new npu_buffer{
        Buffer::create(device_of(device), size, (flags & NPU_BUFFER_EXPORTABLE) != 0)};
  });
}

npu_status npu_buffer_import(npu_device* device, int fd, npu_buffer** out_buffer) {
  return create(out_buffer, [&] { return new npu_buffer{Buffer::import(device_of(device), fd)}; });
}

npu_status npu_buffer_export(const npu_buffer* buffer, int* out_fd) {
  return guarded([&] {
    int& fd = present(out_fd, "out_fd");
    fd = present(buffer, "the buffer").buffer->export_fd().release();
  });
}

void npu_buffer_destroy(npu_buffer* buffer) {
  delete buffer;
}

void* npu_buffer_data(const npu_buffer* buffer) {
  return buffer != nullptr ? buffer->buffer->mapping.data() : nullptr;
}

uint64_t npu_buffer_size(const npu_buffer* buffer) {
  return buffer != nullptr ? buffer->buffer->size : 0;
}
