// SPDX-License-Identifier: MIT
#pragma once

#include <string>

// What the guest's root can do to a device.
namespace npu::test {

// As npu-vm-control: KILL, STOP or CONT, to the "worker" or to the whole "device".
void signal_device(const std::string& signal, const std::string& target, int device_number);

class BusDevice {
 public:
  explicit BusDevice(int number);

  std::string name() const { return path_.substr(path_.rfind('/') + 1); }
  std::string bind_file() const { return driver_ + "/bind"; }
  bool bound() const;
  void bind() const;
  void unbind() const;

 private:
  std::string path_;
  std::string driver_;
};

// Gives a parameter of npu.ko another value for as long as it lives.
class ModuleParameter {
 public:
  ModuleParameter(const std::string& name, int value);
  ModuleParameter(const ModuleParameter&) = delete;
  ~ModuleParameter();

 private:
  std::string path_;
  std::string usual_;
};

}  // namespace npu::test
