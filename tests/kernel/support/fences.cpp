// SPDX-License-Identifier: MIT
#include "tests/kernel/support/fences.h"

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/sync_file.h>

#include "tests/kernel/support/client.h"
#include "tests/kernel/support/system.h"

namespace npu::test {
namespace {

// Debian has no headers for sw_sync and vgem.
struct SwSyncFence {
  uint32_t value;
  char name[32];
  int32_t sync_file;
};
constexpr unsigned long kSwSyncCreateFence = _IOWR('W', 0, SwSyncFence);
constexpr unsigned long kSwSyncAdvance = _IOW('W', 1, uint32_t);

struct VgemAttach {
  uint32_t handle;
  uint32_t for_writing;
  uint32_t fence;
  uint32_t pad;
};
struct VgemSignal {
  uint32_t fence;
  uint32_t flags;
};
constexpr unsigned long kVgemAttach = DRM_IOWR(DRM_COMMAND_BASE + 1, VgemAttach);
constexpr unsigned long kVgemSignal = DRM_IOW(DRM_COMMAND_BASE + 2, VgemSignal);

}  // namespace

Gate::Gate() : producer_(::open("/sys/kernel/debug/sync/sw_sync", O_RDWR | O_CLOEXEC)) {
  if (producer_) {
    sync_file_ = UniqueFd(call(producer_.get(), kSwSyncCreateFence, SwSyncFence{1}).sync_file);
    return;
  }
  producer_ = open_with_module("/dev/dri/card0", "vgem");
  const int vgem = producer_.get();
  const uint32_t handle =
      call(vgem, DRM_IOCTL_MODE_CREATE_DUMB, drm_mode_create_dumb{1, 1, 32}).handle;
  vgem_fence_ = call(vgem, kVgemAttach, VgemAttach{handle, 1}).fence;
  const UniqueFd dma_buf(call(vgem, DRM_IOCTL_PRIME_HANDLE_TO_FD, drm_prime_handle{handle}).fd);
  sync_file_ = fences_before(dma_buf.get(), DMA_BUF_SYNC_READ);
}

void Gate::open() const {
  if (vgem_fence_ == 0) {
    call(producer_.get(), kSwSyncAdvance, uint32_t{1});
  } else {
    call(producer_.get(), kVgemSignal, VgemSignal{vgem_fence_});
  }
}

int fence_status(int sync_file) {
  return call(sync_file, SYNC_IOC_FILE_INFO, sync_file_info{}).status;
}

int final_fence_status(int sync_file) {
  eventually([&] { return fence_status(sync_file) != 0; });
  return fence_status(sync_file);
}

void add_implicit_fence(int dma_buf, uint32_t access, int sync_file) {
  call(dma_buf, DMA_BUF_IOCTL_IMPORT_SYNC_FILE, dma_buf_import_sync_file{access, sync_file});
}

UniqueFd fences_before(int dma_buf, uint32_t access) {
  return UniqueFd(
      call(dma_buf, DMA_BUF_IOCTL_EXPORT_SYNC_FILE, dma_buf_export_sync_file{access}).fd);
}

}  // namespace npu::test
