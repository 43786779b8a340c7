// SPDX-License-Identifier: MIT
#ifndef NPU_PIPELINE_H
#define NPU_PIPELINE_H

#include <npu/session.h>
#include <npu/status.h>

// Keeps sessions of one model busy, on one device or several. Each task goes to the session with
// the least unfinished work, and tasks come back in the order in which they were put.
typedef struct npu_pipeline npu_pipeline;

typedef struct npu_pipeline_options {
  uint32_t struct_size;
  // The tasks that may have been put and not yet got; 0 for four a session.
  uint32_t depth;
} npu_pipeline_options;

NPU_API npu_status npu_pipeline_create(npu_session* const* sessions, size_t count,
                                       const npu_pipeline_options* options,
                                       npu_pipeline** out_pipeline);
// Cancels the unfinished tasks, and returns once they have ended.
NPU_API void npu_pipeline_destroy(npu_pipeline* pipeline);

// Starts a task, whose memory is in use until it is got. If the pipeline is full, this waits up to
// `timeout_ns` for a get, and then gives NPU_BUSY. Ids count from 1; `out_id` may be NULL.
NPU_API npu_status npu_pipeline_put(npu_pipeline* pipeline, const npu_binding* inputs,
                                    size_t input_count, const npu_binding* outputs,
                                    size_t output_count, void* context, int64_t timeout_ns,
                                    uint64_t* out_id);

typedef struct npu_task {
  uint32_t struct_size;
  // Which of the sessions ran it.
  uint32_t session;
  uint64_t id;
  void* context;
  // As in npu_profile; 0 for a task that failed.
  int64_t queue_ns;
  int64_t transfer_ns;
  int64_t compute_ns;
} npu_task;

// Takes the oldest task once it has ended, and returns its status. If the id is 0, none was taken:
// NPU_BUSY after `timeout_ns`, NPU_INTERRUPTED, or NPU_NOT_FOUND when closed and empty.
NPU_API npu_status npu_pipeline_get(npu_pipeline* pipeline, int64_t timeout_ns, npu_task* out_task);

// Waits until every task that was put has ended. They remain to be got.
NPU_API npu_status npu_pipeline_drain(npu_pipeline* pipeline, int64_t timeout_ns);

// Refuses further puts, so that a consumer learns of the end.
NPU_API npu_status npu_pipeline_close(npu_pipeline* pipeline);

// The tasks that have been put and not yet got.
NPU_API size_t npu_pipeline_pending(const npu_pipeline* pipeline);

#endif
