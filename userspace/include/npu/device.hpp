// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <npu/device.h>
#include <npu/status.hpp>

namespace npu {
inline namespace v0 {

class Device : public Owner<npu_device, npu_device_destroy> {
 public:
  using Owner::Owner;

  // With no name, the default device.
  static Device open(const std::string& name = {}) {
    return Device(make(npu_device_open, name.empty() ? nullptr : name.c_str()));
  }

  static std::vector<std::string> list() {
    size_t count = 0;
    check(npu_list_devices(nullptr, 0, &count));
    std::vector<npu_device_name> found(count);
    check(npu_list_devices(found.data(), found.size(), &count));
    std::vector<std::string> names(std::min(count, found.size()));
    for (size_t index = 0; index < names.size(); ++index) names[index] = found[index].text;
    return names;
  }

  const npu_device_info& info() const { return *npu_device_get_info(get()); }

  npu_peak_rate peak_rate() const {
    npu_peak_rate rate{};
    rate.struct_size = sizeof rate;
    check(npu_device_peak_rate(get(), &rate));
    return rate;
  }

  npu_usage usage() const {
    npu_usage usage{};
    usage.struct_size = sizeof usage;
    check(npu_device_usage(get(), &usage));
    return usage;
  }

  void inject(npu_injection injection) const { check(npu_device_inject(get(), injection)); }
};

class Buffer : public Owner<npu_buffer, npu_buffer_destroy> {
 public:
  using Owner::Owner;
  Buffer(const Device& device, uint64_t size, uint32_t flags = 0)
      : Owner(make(npu_buffer_create, device.get(), size, flags)) {}

  static Buffer import_fd(const Device& device, int fd) {
    return Buffer(make(npu_buffer_import, device.get(), fd));
  }

  // The caller closes it.
  int export_fd() const {
    int fd = -1;
    check(npu_buffer_export(get(), &fd));
    return fd;
  }

  uint64_t size() const { return npu_buffer_size(get()); }

  // Empty for a dma-buf that the CPU cannot map.
  template <class Element = std::byte>
  std::span<Element> as() const {
    auto* data = static_cast<Element*>(npu_buffer_data(get()));
    return {data, data != nullptr ? static_cast<size_t>(size() / sizeof(Element)) : 0};
  }
};

}  // namespace v0
}  // namespace npu
