// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include "base/unique_fd.h"

namespace npu::test {

// Another driver's fence, which signals when the test says so. It comes from sw_sync, or on the
// stock kernel from vgem, which signals it unasked after 10 seconds.
class Gate {
 public:
  Gate();

  int sync_file() const { return sync_file_.get(); }
  void open() const;

 private:
  UniqueFd producer_;
  UniqueFd sync_file_;
  uint32_t vgem_fence_ = 0;
};

// As a sync_file reports it: 0 while it is pending, then 1 or a negative errno.
int fence_status(int sync_file);
// Waits until the fence has signalled.
int final_fence_status(int sync_file);

// A dma-buf's implicit fences. `access` is DMA_BUF_SYNC_READ or DMA_BUF_SYNC_WRITE.
void add_implicit_fence(int dma_buf, uint32_t access, int sync_file);
UniqueFd fences_before(int dma_buf, uint32_t access);

}  // namespace npu::test
