// SPDX-License-Identifier: MIT
#pragma once

#include <sys/mman.h>

#include <optional>
#include <random>

#include <gtest/gtest.h>

#include "base/mapping.h"
#include "firmware/control/worker.h"
#include "tests/firmware/mock_driver/mock_driver.h"

namespace npu::test {

inline Data random_bytes(size_t size, uint32_t seed = 1) {
  std::mt19937 random(seed);
  Data bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

inline testing::AssertionResult ends_with(const npu_completion& completion, uint32_t status,
                                          std::string_view fragment = "") {
  const std::string_view message = completion.message;
  if (completion.status == status && message.contains(fragment)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << completion.status << ": " << message;
}

// A worker on the test's own thread, and its driver. Any access beside the RAM is a crash.
class MockDevice : public testing::Test, public Transport {
 public:
  static constexpr uint64_t kRamAddress = uint64_t{5} << 32;
  static constexpr size_t kRamBytes = 32 << 20;
  static constexpr size_t kGuardBytes = 1 << 20;

  MockDevice() {
    ::mprotect(ram.data(), ram.size(), PROT_READ | PROT_WRITE);
    bus.attach(kRamAddress, ram);
    reset();
  }

  void reset() {
    worker.reset();
    driver.clear_rings();
    worker.emplace(work, bus, device, *this);
  }
  void interrupt() override { ++interrupts; }
  void await_doorbell() override { asleep(); }

  Mapping guarded{kRamBytes + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1};
  std::span<std::byte> ram = guarded.bytes().subspan(kGuardBytes, kRamBytes);
  Mapping shared = Mapping::anonymous(sizeof(npu_work));
  npu_work& work = *reinterpret_cast<npu_work*>(shared.data());
  Bus bus;
  DeviceDescription device{2, default_isa(), 16, 64 << 20, "1.2.3"};
  Target target{default_isa(), 1};
  int interrupts = 0;
  std::function<void()> asleep;
  std::optional<Worker> worker;
  MockDriver driver{work, ram, kRamAddress, [this] { worker->step(); }};
};

}  // namespace npu::test
