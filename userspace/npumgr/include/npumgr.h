// SPDX-License-Identifier: MIT
//
// The client of npumgrd, the NPU's D-Bus service. It uses the system bus, or the session bus if
// $NPUMGR_BUS is "session". Every call waits for its answer. Each context is a connection of its
// own: one thread at a time may use it, and it does not carry over into a forked child.
#ifndef NPUMGR_H
#define NPUMGR_H

#include <stdint.h>

#ifdef __cplusplus
#define NPUMGR_API extern "C" __attribute__((visibility("default")))
#else
#define NPUMGR_API __attribute__((visibility("default")))
#endif

#define NPUMGR_BUS_NAME "sr.odl.NPUManager"
#define NPUMGR_OBJECT "/sr/odl/NPUManager/APIObject"
#define NPUMGR_INTERFACE "sr.odl.NPUManager.API"
// The errors for which D-Bus has no name of its own.
#define NPUMGR_ERROR_INVALID_MODEL "sr.odl.NPUManager.Error.InvalidModel"
#define NPUMGR_ERROR_CANCELLED "sr.odl.NPUManager.Error.Cancelled"
#define NPUMGR_ERROR_STATE_LOST "sr.odl.NPUManager.Error.StateLost"

#define NPUMGR_MAX_DEVICES 64
#define NPUMGR_MAX_DIMS 8
// With the NUL.
#define NPUMGR_MAX_NAME_LEN 256

typedef enum npumgr_status_e {
  NPUMGR_STATUS_SUCCESS = 0,
  NPUMGR_STATUS_ERR_FAIL,
  NPUMGR_STATUS_ERR_TIMEOUT,
  NPUMGR_STATUS_ERR_PARAM_INVALID,
  NPUMGR_STATUS_ERR_CTX_INVALID,  // no such context or network
  NPUMGR_STATUS_ERR_MODEL_INVALID,
  NPUMGR_STATUS_ERR_PERMISSION,
  NPUMGR_STATUS_ERR_LIMIT,
  NPUMGR_STATUS_ERR_STATE_LOST,  // until npumgr_network_reset_state()
} npumgr_status_e;

// Why this thread's last failed call failed.
NPUMGR_API const char* npumgr_last_error(void);

// A device's id is its position here.
typedef struct npumgr_devices_id {
  uint32_t count;
  char names[NPUMGR_MAX_DEVICES][NPUMGR_MAX_NAME_LEN];
} npumgr_devices_id;

typedef struct npumgr_device_capabilities {
  char transport[NPUMGR_MAX_NAME_LEN];
  char isa[NPUMGR_MAX_NAME_LEN];
  uint32_t cores;
  uint32_t preferred_block;
  uint64_t memory_size;
} npumgr_device_capabilities;

NPUMGR_API npumgr_status_e npumgr_device_get_available_list(npumgr_devices_id* out_devices);
NPUMGR_API npumgr_status_e
npumgr_device_get_capabilities(uint32_t device_id, npumgr_device_capabilities* out_capabilities);

enum {
  NPUMGR_FLAG_PRIORITY_LOW = -1,
  NPUMGR_FLAG_PRIORITY_DEFAULT = 0,
  NPUMGR_FLAG_PRIORITY_HIGH = 1,  // for root with CAP_SYS_NICE
};

typedef struct npumgr_connection* npumgr_context;
typedef uint64_t npumgr_network;

NPUMGR_API npumgr_status_e npumgr_context_create(uint32_t device_id, int32_t priority,
                                                 npumgr_context* out_context);
// Its networks go with it. The context is gone whatever the status.
NPUMGR_API npumgr_status_e npumgr_context_destroy(npumgr_context context);

// `fd` is a .tflite, .onnx or .npu file, and stays the caller's. The names put all the inputs in
// another order, and choose and order the outputs; a count of 0 keeps the model's own.
NPUMGR_API npumgr_status_e npumgr_network_create(npumgr_context context, int fd, uint32_t n_input,
                                                 const char* const* input_names, uint32_t n_output,
                                                 const char* const* output_names,
                                                 npumgr_network* out_network);
NPUMGR_API npumgr_status_e npumgr_network_destroy(npumgr_context context, npumgr_network network);

typedef struct npumgr_query_inout_num {
  uint32_t n_input;
  uint32_t n_output;
} npumgr_query_inout_num;

typedef struct npumgr_query_tensor_attr {
  char name[NPUMGR_MAX_NAME_LEN];
  // Of the whole name. From NPUMGR_MAX_NAME_LEN on, `name` holds only its start.
  uint32_t name_length;
  uint32_t n_dims;
  int64_t dims[NPUMGR_MAX_DIMS];
  int64_t strides[NPUMGR_MAX_DIMS];  // bytes
  uint64_t size;                     // bytes
  char fmt[16];                      // such as "NHWC", or "none"
  char type[32];                     // such as "int8"
  char quant_type[32];               // "none", "affine" or "affine_per_axis"
  // For "affine": real = scale * (stored - zero_point).
  double scale;
  int32_t zero_point;
} npumgr_query_tensor_attr;

NPUMGR_API npumgr_status_e npumgr_query_network(npumgr_context context, npumgr_network network,
                                                npumgr_query_inout_num* out_counts);
NPUMGR_API npumgr_status_e npumgr_query_input(npumgr_context context, npumgr_network network,
                                              int index, npumgr_query_tensor_attr* out_attr);
NPUMGR_API npumgr_status_e npumgr_query_output(npumgr_context context, npumgr_network network,
                                               int index, npumgr_query_tensor_attr* out_attr);

// Zeroed memory that the service maps instead of copying.
typedef struct npumgr_buffer {
  int fd;
  void* data;
  uint64_t size;
} npumgr_buffer;

NPUMGR_API npumgr_status_e npumgr_buffer_create(uint64_t size, npumgr_buffer* out_buffer);
NPUMGR_API void npumgr_buffer_destroy(npumgr_buffer* buffer);

// The tensor lies `offset` bytes into `fd`: a buffer's descriptor, a dma-buf, or any regular file.
// It stays bound for later runs, and the caller keeps `fd`.
NPUMGR_API npumgr_status_e npumgr_network_set_input(npumgr_context context, npumgr_network network,
                                                    int index, int fd, uint64_t offset);
NPUMGR_API npumgr_status_e npumgr_network_set_output(npumgr_context context, npumgr_network network,
                                                     int index, int fd, uint64_t offset);

// `timeout_us` is the execution time allowed, or 0 for the device's default.
NPUMGR_API npumgr_status_e npumgr_network_run(npumgr_context context, npumgr_network network,
                                              uint32_t timeout_us);
// The next run starts from the initial recurrent state.
NPUMGR_API npumgr_status_e npumgr_network_reset_state(npumgr_context context,
                                                      npumgr_network network);

#endif
