// SPDX-License-Identifier: MIT
#pragma once

#include <fcntl.h>
#include <npumgr.h>
#include <sys/mman.h>
#include <systemd/sd-bus.h>

#include <csignal>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <optional>
#include <span>

#include "base/error.h"
#include "tests/support/child_process.h"

namespace npu::test {

using Words = std::vector<std::string>;

// An unsealed memfd.
inline UniqueFd file_of(std::span<const std::byte> bytes) {
  UniqueFd file(::memfd_create("test", MFD_CLOEXEC));
  if (::write(file.get(), bytes.data(), bytes.size()) < 0) fail_errno("cannot fill a memfd");
  return file;
}

// A connection that makes calls without the client library, and need not wait for them.
class RawClient {
 public:
  RawClient() { EXPECT_GE(sd_bus_open_user(&bus_), 0); }
  RawClient(const RawClient&) = delete;
  ~RawClient() {
    sd_bus_flush_close_unref(bus_);
    for (sd_bus_message* reply : replies_) sd_bus_message_unref(reply);
  }

  // Returns the call's number.
  template <class... Arguments>
  size_t send(const char* method, const char* types, Arguments... arguments) {
    const auto keep = [](sd_bus_message* reply, void* slot, sd_bus_error*) {
      *static_cast<sd_bus_message**>(slot) = sd_bus_message_ref(reply);
      return 1;
    };
    EXPECT_GE(
        sd_bus_call_method_async(bus_, nullptr, NPUMGR_BUS_NAME, NPUMGR_OBJECT, NPUMGR_INTERFACE,
                                 method, keep, &replies_.emplace_back(), types, arguments...),
        0);
    sd_bus_flush(bus_);
    return replies_.size() - 1;
  }
  bool answered(size_t call) {
    while (sd_bus_process(bus_, nullptr) > 0) {
    }
    return replies_[call] != nullptr;
  }
  // The error's name, or "" for success.
  std::string outcome(size_t call) {
    await([&] { return answered(call); });
    const sd_bus_error* error = sd_bus_message_get_error(replies_[call]);
    return error == nullptr ? "" : error->name;
  }
  uint64_t handle(size_t call) {
    EXPECT_EQ(outcome(call), "");
    uint64_t value = 0;
    sd_bus_message_read(replies_[call], "t", &value);
    return value;
  }

 private:
  sd_bus* bus_ = nullptr;
  std::deque<sd_bus_message*> replies_;
};

// A dbus-daemon of the test's own, which stands for both the session and the system bus.
class PrivateBus : public testing::Test {
 public:
  static constexpr const char* kOpenPolicy = R"(
      <policy context="default">
        <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
      </policy>)";

  PrivateBus() {
    folder = std::filesystem::temp_directory_path() / "npumgr-XXXXXX";
    if (::mkdtemp(folder.data()) == nullptr) fail_errno("cannot make a folder");
    address = "unix:path=" + folder + "/bus";
    ::setenv("DBUS_SESSION_BUS_ADDRESS", address.c_str(), 1);
    ::setenv("DBUS_SYSTEM_BUS_ADDRESS", address.c_str(), 1);
    ::setenv("NPUMGR_BUS", "session", 1);
    // A guest has named its node already.
    ::setenv("NPU_DEVICE", "embedded", 0);
  }
  ~PrivateBus() override {
    if (service) {
      ::kill(service->id(), SIGTERM);
      EXPECT_EQ(service->wait(), 0) << service->output();
    }
    std::filesystem::remove_all(folder);
  }

  std::string write_file(const std::string& name, std::span<const std::byte> bytes) const {
    std::string path = folder + "/" + name;
    const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    EXPECT_EQ(::write(file.get(), bytes.data(), bytes.size()), std::ssize(bytes));
    return path;
  }
  void start_bus(const std::string& settings = kOpenPolicy) {
    const std::string text =
        formatted("<busconfig><listen>{}</listen>{}</busconfig>", address, settings);
    const std::string path = write_file("bus.xml", std::as_bytes(std::span(text)));
    bus.emplace(Words{"dbus-daemon", "--print-address", "--config-file=" + path});
    await([&] { return holds(bus->output(), "guid="); });
  }
  void start_service(Words options = {"--session"}) {
    options.insert(options.begin(), NPUMGRD_PROGRAM);
    service.emplace(options);
    await([] {
      RawClient client;
      return client.outcome(client.send("ListDevices", "")).empty();
    });
  }
  Words busctl_call(const Words& call, Words before = {}) const {
    before.insert(before.end(), {"busctl", "--address=" + address, "call", NPUMGR_BUS_NAME,
                                 NPUMGR_OBJECT, NPUMGR_INTERFACE, "--"});
    before.insert(before.end(), call.begin(), call.end());
    return before;
  }

  std::string folder;
  std::string address;
  std::optional<ChildProcess> bus;
  std::optional<ChildProcess> service;
};

}  // namespace npu::test
