// SPDX-License-Identifier: MIT
#pragma once

#include <systemd/sd-bus.h>

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include <npu/npu.hpp>

namespace npu::manager {

// How the service's values and failures look on the bus.

template <auto unref>
struct Unref {
  template <class Object>
  void operator()(Object* object) const {
    unref(object);
  }
};
// One reference to an object of sd-bus or sd-event. Only the bus's thread may touch it.
template <class Object, auto unref>
using Reference = std::unique_ptr<Object, Unref<unref>>;

// Fails if `result` is a negative errno, and otherwise returns it.
int check_bus(int result, const char* action = "talk to the bus");

template <class Value>
Value read_argument(sd_bus_message* call, char type) {
  Value value{};
  check_bus(sd_bus_message_read_basic(call, type, &value));
  return value;
}
std::vector<std::string> read_names(sd_bus_message* call);

void reply_names(sd_bus_message* call, const std::vector<std::string>& names);
// These reply with a variant that holds an a{sv}.
void reply_attributes(sd_bus_message* call, const TensorInfo& tensor);
void reply_attributes(sd_bus_message* call, const npu_device_info& device);
void reply_failure(sd_bus_message* call, const std::exception_ptr& failure);

}  // namespace npu::manager
