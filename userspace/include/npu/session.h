// SPDX-License-Identifier: MIT
#ifndef NPU_SESSION_H
#define NPU_SESSION_H

#include <npu/device.h>
#include <npu/model.h>
#include <npu/status.h>
#include <npu/tensor.h>

// A model loaded on a device, with its own scratch memory and recurrent state. Its jobs run one at
// a time, in the order of their submission.
typedef struct npu_session npu_session;

typedef enum npu_priority {
  NPU_PRIORITY_LOW = -1,
  NPU_PRIORITY_NORMAL = 0,
  NPU_PRIORITY_HIGH = 1,  // through npu.ko, this needs CAP_SYS_NICE
} npu_priority;

typedef struct npu_session_options {
  uint32_t struct_size;
  // Cores that a job may use; 0 for half of the device's.
  uint32_t threads;
  int32_t priority;  // an npu_priority
  // Execution time allowed to a job, waiting excluded; 0 for the device's default.
  int64_t timeout_ns;
} npu_session_options;

// A NULL device opens the default one.
NPU_API npu_status npu_session_create(npu_device* device, const npu_model* model,
                                      const npu_session_options* options,
                                      npu_session** out_session);
// The model is unloaded once the session's requests are destroyed too.
NPU_API void npu_session_destroy(npu_session* session);

// These belong to the session: do not destroy them.
NPU_API const npu_model* npu_session_model(const npu_session* session);
NPU_API npu_device* npu_session_device(const npu_session* session);

// The cores that its jobs may use; 0 only for a NULL session.
NPU_API uint32_t npu_session_threads(const npu_session* session);

// The next job to be submitted starts from the initial recurrent state.
NPU_API npu_status npu_session_reset_state(npu_session* session);

// Where one input or output lies: `size` bytes, `offset` bytes into either `data` or `buffer`.
// With a buffer, a size of 0 means all the rest. A job's outputs may overlap nothing else of it.
//
// Plain memory must stay valid until the job has ended. An input there must hold its values from
// submission on, so only a buffer can take what an earlier job or a fence's owner will write.
typedef struct npu_binding {
  void* data;
  uint64_t size;
  const npu_format* format;
  npu_buffer* buffer;
  uint64_t offset;
} npu_binding;

// Runs the model once and waits, with a binding for each input and output, in the model's order.
// After any failed job, what its outputs hold is undefined.
NPU_API npu_status npu_session_run(npu_session* session, const npu_binding* inputs,
                                   size_t input_count, const npu_binding* outputs,
                                   size_t output_count);

// A job that is prepared once and then runs any number of times, with no allocation. One thread at
// a time may change, submit or run it, and not while it is unfinished (NPU_BUSY). Any thread may
// wait for it or cancel it.
typedef struct npu_request npu_request;

NPU_API npu_status npu_request_create(npu_session* session, npu_request** out_request);
// Cancels an unfinished job, and returns once it has ended and its callback has returned.
NPU_API void npu_request_destroy(npu_request* request);

// The format is copied, and the buffer kept alive.
NPU_API npu_status npu_request_bind_input(npu_request* request, size_t index,
                                          const npu_binding* binding);
NPU_API npu_status npu_request_bind_output(npu_request* request, size_t index,
                                           const npu_binding* binding);

// 0 returns to the session's.
NPU_API npu_status npu_request_set_timeout(npu_request* request, int64_t timeout_ns);

// The next job waits for this sync_file, and is cancelled if it carries an error. The caller keeps
// `fd`; -1 takes the fence away. The embedded device takes anything that poll() can wait to read.
NPU_API npu_status npu_request_set_fence(npu_request* request, int fd);

// Called on a thread of the library when a submitted job has ended, with its reason in
// npu_last_error(). It may submit or destroy requests, this one too. The session's later jobs
// are not reported until it returns.
typedef void (*npu_callback)(npu_request* request, npu_status status, void* context);
NPU_API npu_status npu_request_set_callback(npu_request* request, npu_callback callback,
                                            void* context);

// A descriptor for poll(), readable from the end of a submitted job until the next submission.
// It belongs to the request: do not read or close it.
NPU_API npu_status npu_request_fd(npu_request* request, int* out_fd);

// Runs the job and returns its status, with no callback. On the embedded device, the calling
// thread does the work. Signals do not interrupt it; a cancellation does.
NPU_API npu_status npu_request_run(npu_request* request);

// Queues the job and returns at once; NPU_BUSY if the session has queue_depth unfinished jobs.
NPU_API npu_status npu_request_submit(npu_request* request);

// Each job starts after the one before it, and is cancelled unless that one succeeded.
enum { NPU_SUBMIT_CHAIN = 1 << 0 };

// Queues several jobs, of any sessions of one device. If one is refused, none runs.
NPU_API npu_status npu_submit(npu_request* const* requests, size_t count, uint32_t flags);

// The status of the last job, as often as it is asked for. NPU_BUSY and NPU_INTERRUPTED mean that
// the job is still unfinished.
NPU_API npu_status npu_request_wait(npu_request* request, int64_t timeout_ns);

// Asks an unfinished job to stop, and returns at once. It ends in its turn, and its status says
// whether the request came in time.
NPU_API npu_status npu_request_cancel(npu_request* request);

typedef enum npu_profiling {
  NPU_PROFILE_OFF = 0,
  NPU_PROFILE_JOB = 1,
  NPU_PROFILE_OPERATORS = 2,
} npu_profiling;

typedef struct npu_profile {
  uint32_t struct_size;
  // With NPU_PROFILE_OPERATORS, a time for each npu_model_operator(), valid until the next job.
  uint32_t operator_count;
  const int64_t* operator_ns;
  // From submission to the end, the time in which the job was not executing.
  int64_t queue_ns;
  // Moving and converting inputs and outputs.
  int64_t transfer_ns;
  int64_t compute_ns;
  // What the library had to copy because the device could not reach it.
  uint64_t bytes_copied;
} npu_profile;

NPU_API npu_status npu_request_set_profiling(npu_request* request, npu_profiling level);
// Of the last job, which must have succeeded with profiling on.
NPU_API npu_status npu_request_profile(npu_request* request, npu_profile* out_profile);

#endif
