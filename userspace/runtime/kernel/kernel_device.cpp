// SPDX-License-Identifier: MIT
#include "userspace/runtime/kernel/kernel_device.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "userspace/runtime/buffer.h"
#include "userspace/runtime/kernel/kernel_program.h"
#include "userspace/runtime/kernel/node.h"

namespace npu::runtime {
namespace {

class KernelDevice final : public Device {
 public:
  explicit KernelDevice(const std::string& path) : node_(path) {
    const drm_npu_device_info& description = node_.description();
    const drm_npu_limits& limits = node_.limits();
    const bool preempts = (description.capabilities & DRM_NPU_CAPABILITY_PREEMPTION) != 0;
    info_ = {
        .struct_size = sizeof info_,
        .capabilities =
            NPU_CAPABILITY_DMA_BUF_EXPORT | (preempts ? uint32_t{NPU_CAPABILITY_PREEMPTION} : 0U),
        .name = node_.path().c_str(),
        .transport = description.transport == DRM_NPU_TRANSPORT_LOCAL ? "local" : "pci",
        .isa = description.isa,
        .firmware_version = description.firmware_version,
        .driver_version = node_.driver_version().c_str(),
        .program_version = description.program_version,
        .cores = std::max(description.cores, 1U),
        .preferred_block = description.preferred_block,
        // A pending job's result must still be there when it is asked for.
        .queue_depth = std::min(limits.queued_jobs, limits.kept_results),
        .memory_size = description.memory_size,
        .default_timeout_ns = int64_t{limits.default_timeout_us} * 1000,
        .max_timeout_ns = int64_t{limits.max_timeout_us} * 1000,
    };
  }

  bool runs_by_itself() const override { return true; }

  npu_peak_rate peak_rate() const override {
    return {.int8_macs_per_second = node_.description().int8_macs_per_second,
            .float_macs_per_second = node_.description().float_macs_per_second};
  }

  void inject(npu_injection /*injection*/) override {
    fail(Code::Unsupported,
         "only the embedded device takes injections; npu.ko has its own in debugfs");
  }

  void allocate(Buffer& buffer) override {
    MappedBuffer made = node_.create_buffer(buffer.size);
    buffer.handle = std::move(made.handle);
    buffer.mapping = std::move(made.mapping);
  }

  void attach(Buffer& buffer) override { buffer.handle = node_.import_buffer(buffer.fd.get()); }

  UniqueFd export_buffer(const Buffer& buffer) override {
    return node_.export_buffer(*buffer.handle);
  }

  std::unique_ptr<LoadedProgram> load(const Model& model, const Target& target,
                                      Priority priority) override {
    return load_kernel_program(node_, model, target, priority);
  }

  void start(std::span<Job* const> jobs, bool chained) override {
    start_kernel_jobs(jobs, chained);
  }

 private:
  Node node_;
};

}  // namespace

std::vector<std::string> list_kernel_devices() {
  namespace fs = std::filesystem;
  std::vector<std::string> paths;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator("/sys/class/accel", absent)) {
    const fs::path driver = fs::read_symlink(entry.path() / "device/driver", absent);
    const fs::path node = "/dev/accel" / entry.path().filename();
    // A container sees the host's devices in sysfs, and has only the nodes that it was given.
    if (driver.filename().native().starts_with(DRM_NPU_DRIVER_NAME) && fs::exists(node, absent)) {
      paths.push_back(node);
    }
  }
  std::sort(paths.begin(), paths.end(), [](const std::string& left, const std::string& right) {
    return ::strverscmp(left.c_str(), right.c_str()) < 0;
  });
  return paths;
}

std::shared_ptr<Device> open_kernel_device(const std::string& path) {
  return std::make_shared<KernelDevice>(path);
}

}  // namespace npu::runtime
