// SPDX-License-Identifier: MIT
// Makes every ioctl as a 32-bit program. Exits with 0, or names what failed.
#include <drm/npu_accel.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define ADDRESS_OF(object) ((uintptr_t)&(object))
#define CHECK(condition) check(condition, #condition)
#define CALL(name, argument) CHECK(ioctl(device, DRM_IOCTL_NPU_##name, &(argument)) == 0)

enum { kSize = 8192 };

static int device;

static void check(int holds, const char* text) {
  if (holds) return;
  perror(text);
  exit(1);
}

static char* create_range(struct drm_npu_range* range, uint32_t access) {
  struct drm_npu_bo_create create = {.size = kSize};
  CALL(BO_CREATE, create);
  struct drm_npu_bo_info info = {.handle = create.handle};
  CALL(BO_INFO, info);
  *range = (struct drm_npu_range){create.handle, access, 0, info.size};
  char* bytes = mmap(NULL, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, device, info.mmap_offset);
  CHECK(bytes != MAP_FAILED);
  return bytes;
}

static void copy(uint32_t queue) {
  struct drm_npu_range ranges[2];
  char* source = create_range(&ranges[0], DRM_NPU_RANGE_READ);
  char* target = create_range(&ranges[1], DRM_NPU_RANGE_WRITE);
  memset(source, 'x', kSize);

  struct drm_syncobj_create timeline = {0};
  CHECK(ioctl(device, DRM_IOCTL_SYNCOBJ_CREATE, &timeline) == 0);
  struct drm_npu_sync sync = {timeline.handle, DRM_NPU_SYNC_SIGNAL, 1ULL << 40};
  struct drm_npu_job job = {.type = DRM_NPU_JOB_COPY,
                            .ranges = {ADDRESS_OF(ranges), 2, sizeof ranges[0]},
                            .syncs = {ADDRESS_OF(sync), 1, sizeof sync}};
  struct drm_npu_submit submit = {.queue = queue, .jobs = {ADDRESS_OF(job), 1, sizeof job}};
  CALL(SUBMIT, submit);
  struct drm_npu_wait wait = {.queue = queue, .sequence = 1, .deadline_ns = INT64_MAX};
  CALL(WAIT, wait);
  CHECK(wait.result.status == DRM_NPU_STATUS_OK && wait.result.end_ns > wait.result.submit_ns);
  CHECK(memcmp(source, target, kSize) == 0);
  struct drm_npu_cancel cancel = {.queue = queue, .sequence = 1};
  CALL(CANCEL, cancel);
}

static void load_foreign_image(uint32_t queue) {
  static const char image[256] = "no program";
  char message[DRM_NPU_MESSAGE_SIZE] = "";
  struct drm_npu_program_load load = {ADDRESS_OF(image), sizeof image, 1 << 20, queue};
  CALL(PROGRAM_LOAD, load);
  struct drm_npu_wait wait = {queue, sizeof message, load.sequence, INT64_MAX, ADDRESS_OF(message)};
  CALL(WAIT, wait);
  CHECK(wait.result.status == DRM_NPU_STATUS_BAD_PROGRAM && message[0] != 0);
  struct drm_npu_program_unload unload = {.program = load.program};
  CALL(PROGRAM_UNLOAD, unload);
}

int main(void) {
  CHECK(sizeof(void*) == 4);
  device = open("/dev/accel/accel0", O_RDWR);
  struct drm_npu_device_info info;
  struct drm_npu_query query = {DRM_NPU_QUERY_DEVICE, sizeof info, ADDRESS_OF(info)};
  CALL(QUERY, query);
  CHECK(query.size == sizeof info && info.isa[0] != 0);
  struct drm_npu_ping ping = {0};
  CALL(PING, ping);

  struct drm_npu_queue_create create = {.priority = DRM_NPU_PRIORITY_NORMAL};
  CALL(QUEUE_CREATE, create);
  copy(create.queue);
  load_foreign_image(create.queue);
  struct drm_npu_queue_state state = {.queue = create.queue};
  CALL(QUEUE_STATE, state);
  CHECK(state.completed == 2);
  struct drm_npu_queue_destroy destroy = {.queue = create.queue};
  CALL(QUEUE_DESTROY, destroy);
  return 0;
}
