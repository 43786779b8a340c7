// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include <npu/npu.hpp>

#include "base/unique_fd.h"
#include "userspace/npumgr/service/quota.h"

namespace npu::manager {

enum class Side { Input, Output };

// A client's model on a device, and the client's buffers for it. The const methods and cancel() are
// quick and may be called from any thread. The others can take long, and are for one thread.
class Network {
 public:
  Network(const Device& device, npu_priority priority, UserQuotas& quotas, int file,
          const std::vector<std::string>& input_names,
          const std::vector<std::string>& output_names);

  uint32_t count(Side side) const { return ports(side).size(); }
  TensorInfo tensor(Side side, uint32_t index) const { return ports(side).at(index).tensor; }

  // Copies the descriptor.
  void bind(Side side, uint32_t index, int file, uint64_t offset);
  void reset_state() { session_.reset_state(); }

  // A run takes its ticket when it is asked for, and is stopped by any cancel() after that.
  uint64_t ticket() const { return cancellations_; }
  void run(uint64_t ticket, Duration timeout);
  void cancel();

 private:
  struct Port {
    TensorInfo tensor;
    size_t model_index = 0;
    Quota::Charge bound;
    // For a file that cannot safely be mapped, and is read or written at each run.
    UniqueFd file;
    uint64_t offset = 0;
    std::vector<std::byte> copy;
  };

  const std::vector<Port>& ports(Side side) const {
    return side == Side::Input ? inputs_ : outputs_;
  }
  void list_ports(const std::vector<std::string>& input_names);

  const Device& device_;
  UserQuotas& quotas_;
  Quota::Charge slot_;
  Quota::Charge memory_;
  Model model_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  ModelSession session_;
  Request request_;
  std::atomic<uint64_t> cancellations_ = 0;
};

}  // namespace npu::manager
