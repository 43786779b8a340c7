// SPDX-License-Identifier: MIT
#pragma once

#include <memory>

#include <npu/npu.h>

// What the C API's handles are. Each is one reference to an object that others may share.

namespace npu::runtime {
class Device;
class Model;
class Session;
struct Buffer;
}  // namespace npu::runtime

struct npu_device {
  std::shared_ptr<npu::runtime::Device> device;
};

struct npu_buffer {
  std::shared_ptr<npu::runtime::Buffer> buffer;
};

struct npu_model {
  std::shared_ptr<const npu::runtime::Model> model;
};

struct npu_session {
  npu_device device;
  npu_model model;
  std::shared_ptr<npu::runtime::Session> session;
};
