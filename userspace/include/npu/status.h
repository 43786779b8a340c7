// SPDX-License-Identifier: MIT
#ifndef NPU_STATUS_H
#define NPU_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define NPU_API extern "C" __attribute__((visibility("default")))
#else
#define NPU_API __attribute__((visibility("default")))
#endif

typedef enum npu_status {
  NPU_OK = 0,
  NPU_INVALID_ARGUMENT = 1,
  NPU_INVALID_MODEL = 2,  // damaged, foreign or self-contradictory
  NPU_UNSUPPORTED = 3,    // valid, but outside what the device runs
  NPU_NOT_FOUND = 4,
  NPU_PERMISSION_DENIED = 5,
  NPU_LIMIT_EXCEEDED = 6,  // past a stated limit, or a size that overflows
  NPU_OUT_OF_MEMORY = 7,
  NPU_IO = 8,
  NPU_BUSY = 9,        // not finished yet, or no room yet; try again
  NPU_TIMEOUT = 10,    // the job ran past its own time limit and was stopped
  NPU_CANCELLED = 11,  // by the caller, by a failed predecessor, or by a device reset
  NPU_DEVICE_FAULT = 12,
  NPU_DEVICE_LOST = 13,  // the device is gone; destroy its objects
  NPU_INTERRUPTED = 14,  // a signal handler ran during a wait; SA_RESTART may prevent this
  NPU_VERSION = 15,
  NPU_STATE_LOST = 16,  // recurrent state was lost; jobs fail until npu_session_reset_state()
  NPU_INTERNAL = 17,
} npu_status;

// As the time limit of a wait. A limit of 0 polls.
#define NPU_FOREVER INT64_MAX

// The library's release, such as "0.1.0".
NPU_API const char* npu_version(void);

// Such as "invalid argument".
NPU_API const char* npu_status_name(npu_status status);

// Why this thread's last failed call failed. It lasts until the thread's next failure. It may have
// several lines, and may quote names from a model.
NPU_API const char* npu_last_error(void);

#endif
