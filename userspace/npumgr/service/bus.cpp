// SPDX-License-Identifier: MIT
#include "userspace/npumgr/service/bus.h"

#include <npumgr.h>

#include "base/error.h"
#include "base/text.h"

namespace npu::manager {
namespace {

// More than a model has inputs or outputs.
constexpr size_t kMostNames = 256;
// A call keeps its names while it waits. No model has a longer one.
constexpr size_t kLongestName = 1 << 14;
// The bus drops a connection that sends too large a message: 32 MiB by default, and always more
// than 64 MiB in one array. This many take 12 MiB.
constexpr size_t kMostScales = 1 << 20;

using Message = Reference<sd_bus_message, sd_bus_message_unref>;

Message begin_reply(sd_bus_message* call) {
  sd_bus_message* reply = nullptr;
  check_bus(sd_bus_message_new_method_return(call, &reply));
  return Message(reply);
}

class Attributes {
 public:
  explicit Attributes(sd_bus_message* call) : reply_(begin_reply(call)) {
    open('v', "a{sv}");
    open('a', "{sv}");
  }

  template <class Value>
  void add(const char* key, const char* type, Value value) {
    check_bus(sd_bus_message_append(reply_.get(), "{sv}", key, type, value));
  }
  // D-Bus carries only valid UTF-8, and a model's names may be any bytes.
  void add_text(const char* key, std::string_view text) { add(key, "s", printable(text).c_str()); }
  template <class Element>
  void add_array(const char* key, const char* type, std::span<const Element> elements) {
    open('e', "sv");
    check_bus(sd_bus_message_append(reply_.get(), "s", key));
    open('v', type);
    check_bus(
        sd_bus_message_append_array(reply_.get(), type[1], elements.data(), elements.size_bytes()));
    close_two();
  }
  void send() {
    close_two();
    check_bus(sd_bus_message_send(reply_.get()));
  }

 private:
  void open(char kind, const char* contents) {
    check_bus(sd_bus_message_open_container(reply_.get(), kind, contents));
  }
  void close_two() {
    check_bus(sd_bus_message_close_container(reply_.get()));
    check_bus(sd_bus_message_close_container(reply_.get()));
  }

  Message reply_;
};

const char* error_name(Code code) {
  switch (code) {
    case Code::InvalidArgument:
      return SD_BUS_ERROR_INVALID_ARGS;
    case Code::NotFound:
      return SD_BUS_ERROR_UNKNOWN_OBJECT;
    case Code::PermissionDenied:
      return SD_BUS_ERROR_ACCESS_DENIED;
    case Code::LimitExceeded:
    case Code::OutOfMemory:
      return SD_BUS_ERROR_LIMITS_EXCEEDED;
    case Code::Timeout:
      return SD_BUS_ERROR_TIMEOUT;
    case Code::InvalidModel:
    case Code::Unsupported:
    case Code::Version:
      return NPUMGR_ERROR_INVALID_MODEL;
    case Code::Cancelled:
      return NPUMGR_ERROR_CANCELLED;
    case Code::StateLost:
      return NPUMGR_ERROR_STATE_LOST;
    default:
      return SD_BUS_ERROR_FAILED;
  }
}

Code code_of(const std::exception& error) {
  if (const auto* own = dynamic_cast<const Failure*>(&error)) return own->code();
  const auto* library = dynamic_cast<const Error*>(&error);
  if (library == nullptr) return Code::Internal;
  // On the bus only a handle is an object; what the library does not find is a name.
  return library->status() == NPU_NOT_FOUND ? Code::InvalidArgument
                                            : static_cast<Code>(library->status());
}

}  // namespace

int check_bus(int result, const char* action) {
  if (result >= 0) return result;
  errno = -result;
  fail_errno("cannot {}", action);
}

std::vector<std::string> read_names(sd_bus_message* call) {
  std::vector<std::string> names;
  check_bus(sd_bus_message_enter_container(call, 'a', "s"));
  while (const char* name = read_argument<const char*>(call, 's')) {
    require(names.size() < kMostNames, Code::InvalidArgument, "a list has over {} names",
            kMostNames);
    require(std::string_view(name).size() <= kLongestName, Code::InvalidArgument,
            "a name has over {} bytes", kLongestName);
    names.emplace_back(name);
  }
  check_bus(sd_bus_message_exit_container(call));
  return names;
}

void reply_names(sd_bus_message* call, const std::vector<std::string>& names) {
  const Message reply = begin_reply(call);
  check_bus(sd_bus_message_open_container(reply.get(), 'a', "s"));
  for (const auto& name : names) {
    check_bus(sd_bus_message_append(reply.get(), "s", printable(name).c_str()));
  }
  check_bus(sd_bus_message_close_container(reply.get()));
  check_bus(sd_bus_message_send(reply.get()));
}

void reply_attributes(sd_bus_message* call, const TensorInfo& tensor) {
  require(tensor.scales().size() <= kMostScales, Code::LimitExceeded,
          "the tensor has {} scales, and a reply holds {}; read them with libnpu",
          tensor.scales().size(), kMostScales);
  Attributes attributes(call);
  attributes.add_text("name", tensor.name());
  attributes.add_array("dims", "ax", tensor.shape());
  attributes.add_array("strides", "ax", tensor.strides());
  attributes.add("size", "t", tensor->size);
  attributes.add_text("fmt", tensor.geometry().layout);
  attributes.add_text("type", dtype_name(tensor.dtype()));
  const std::vector<double> scales(tensor.scales().begin(), tensor.scales().end());
  const bool affine = scales.size() == 1;
  attributes.add_text("quant_type", scales.empty() ? "none"
                                    : affine       ? "affine"
                                                   : "affine_per_axis");
  attributes.add("scale", "d", affine ? scales[0] : 0.0);
  attributes.add("zero_point", "i", affine ? tensor.zero_points()[0] : 0);
  if (scales.size() > 1) {
    attributes.add("quant_axis", "i", tensor->quantized_axis);
    attributes.add_array("scales", "ad", std::span(scales));
    attributes.add_array("zero_points", "ai", tensor.zero_points());
  }
  attributes.send();
}

void reply_attributes(sd_bus_message* call, const npu_device_info& device) {
  Attributes attributes(call);
  attributes.add_text("name", device.name);
  attributes.add_text("transport", device.transport);
  attributes.add_text("isa", device.isa);
  attributes.add_text("firmware_version", device.firmware_version);
  attributes.add("capabilities", "u", device.capabilities);
  attributes.add("cores", "u", device.cores);
  attributes.add("preferred_block", "u", device.preferred_block);
  attributes.add("memory_size", "t", device.memory_size);
  attributes.send();
}

void reply_failure(sd_bus_message* call, const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    // The bus drops a connection that sends too large a message, and this text can quote a model.
    const std::string text = printable(std::string_view(error.what()).substr(0, 1 << 16));
    sd_bus_reply_method_errorf(call, error_name(code_of(error)), "%s", text.c_str());
  }
}

}  // namespace npu::manager
