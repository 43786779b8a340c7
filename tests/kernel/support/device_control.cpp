// SPDX-License-Identifier: MIT
#include "tests/kernel/support/device_control.h"

#include "base/error.h"
#include "tests/kernel/support/system.h"

namespace npu::test {

void signal_device(const std::string& signal, const std::string& target, int device_number) {
  const std::vector<std::string> command{"npu-vm-control", signal, target,
                                         std::to_string(device_number)};
  require(Child(command).wait() == 0, Code::Io, "cannot send {} to the {}", signal, target);
}

BusDevice::BusDevice(int number)
    : path_(sysfs_path(number)), driver_(real_path(path_ + "/driver")) {}

bool BusDevice::bound() const {
  return access((path_ + "/driver").c_str(), F_OK) == 0;
}

void BusDevice::bind() const {
  write_text(bind_file(), name());
}

void BusDevice::unbind() const {
  write_text(driver_ + "/unbind", name());
}

ModuleParameter::ModuleParameter(const std::string& name, int value)
    : path_("/sys/module/npu/parameters/" + name), usual_(read_text(path_)) {
  write_text(path_, std::to_string(value));
}

ModuleParameter::~ModuleParameter() {
  write_text(path_, usual_);
}

}  // namespace npu::test
