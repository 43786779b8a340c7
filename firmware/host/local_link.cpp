// SPDX-License-Identifier: MIT
#include "firmware/host/local_link.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <cstdio>

#include "base/error.h"

namespace npu {
namespace {

constexpr const char* kNode = "/dev/" NPU_LOCAL_NODE_NAME;

UniqueFd open_node() {
  UniqueFd node(::open(kNode, O_RDWR | O_CLOEXEC));
  if (node) return node;
  require(errno != ENOENT, Code::NotFound,
          "{} does not exist; load npu.ko first, with 'make load' or 'modprobe npu'", kNode);
  require(errno != EACCES && errno != EPERM, Code::PermissionDenied,
          "only root can open {}; start npu-device as root, and it will drop that privilege",
          kNode);
  fail_errno("cannot open {}", kNode);
}

class LocalLink final : public Link {
 public:
  LocalLink() {
    wiring_.shared_memory = open_node();
    wiring_.system_memory = UniqueFd(::fcntl(node(), F_DUPFD_CLOEXEC, 0));
    if (!wiring_.system_memory) fail_errno("cannot open {}", kNode);
    wiring_.regions = {{0, NPU_LOCAL_MEMORY_OFFSET, NPU_LOCAL_MEMORY_SIZE}};
  }

  void publish() override {
    npu_local_start start{.interrupt = wiring_.interrupt.get()};
    for (int index = 0; index < NPU_DOORBELL_COUNT; ++index) {
      start.doorbells[index] = wiring_.doorbells[index].get();
    }
    if (::ioctl(node(), NPU_LOCAL_IOCTL_START, &start) != 0) fail_errno("cannot add the device");
  }

  int event_source() const override { return node(); }

  bool handle_event() override {
    npu_local_status status{};
    if (::ioctl(node(), NPU_LOCAL_IOCTL_STATUS, &status) != 0) {
      fail_errno("cannot read the device's status");
    }
    // Root may unbind the driver, and bind it again.
    if (status.error == ENODEV && probed_) return true;
    require(status.error != ETIMEDOUT, Code::Timeout,
            "npu.ko gave the device up, as it did not answer in time; start npu-device again");
    if (status.error != 0) {
      errno = static_cast<int>(status.error);
      fail_errno("npu.ko did not accept the device, and the kernel's log says why");
    }
    probed_ = true;
    std::printf("/dev/accel/accel%u\n", status.minor);
    std::fflush(stdout);
    return true;
  }

 private:
  int node() const { return wiring_.shared_memory.get(); }

  bool probed_ = false;
};

}  // namespace

std::unique_ptr<Link> open_local_link() {
  return std::make_unique<LocalLink>();
}

}  // namespace npu
