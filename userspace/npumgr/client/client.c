// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <npumgr.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#define SCOPED(release) __attribute__((cleanup(release)))
#define SCOPED_MESSAGE SCOPED(sd_bus_message_unrefp) sd_bus_message*
#define SCOPED_BUS SCOPED(sd_bus_flush_close_unrefp) sd_bus*
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

struct npumgr_connection {
  sd_bus* bus;
  uint64_t handle;
};

static _Thread_local char last_error[1024];

const char* npumgr_last_error(void) {
  return last_error;
}

static npumgr_status_e fail(npumgr_status_e status, const char* message) {
  snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

static npumgr_status_e fail_null(void) {
  return fail(NPUMGR_STATUS_ERR_PARAM_INVALID, "a pointer argument is NULL");
}

// `result` is a negative errno on failure.
static npumgr_status_e check(int result, const char* action) {
  if (result >= 0) return NPUMGR_STATUS_SUCCESS;
  snprintf(last_error, sizeof last_error, "cannot %s: %s", action, strerror(-result));
  return result == -EINVAL || result == -EBADF ? NPUMGR_STATUS_ERR_PARAM_INVALID
                                               : NPUMGR_STATUS_ERR_FAIL;
}

static npumgr_status_e check_reply(int result) {
  return check(result, "read npumgrd's reply");
}

static npumgr_status_e status_of(const sd_bus_error* error) {
  static const struct {
    const char* name;
    npumgr_status_e status;
  } known[] = {
      {SD_BUS_ERROR_TIMEOUT, NPUMGR_STATUS_ERR_TIMEOUT},
      {SD_BUS_ERROR_INVALID_ARGS, NPUMGR_STATUS_ERR_PARAM_INVALID},
      {SD_BUS_ERROR_UNKNOWN_OBJECT, NPUMGR_STATUS_ERR_CTX_INVALID},
      {SD_BUS_ERROR_ACCESS_DENIED, NPUMGR_STATUS_ERR_PERMISSION},
      {SD_BUS_ERROR_LIMITS_EXCEEDED, NPUMGR_STATUS_ERR_LIMIT},
      {NPUMGR_ERROR_INVALID_MODEL, NPUMGR_STATUS_ERR_MODEL_INVALID},
      {NPUMGR_ERROR_STATE_LOST, NPUMGR_STATUS_ERR_STATE_LOST},
  };
  for (size_t index = 0; index < COUNT_OF(known); ++index) {
    if (sd_bus_error_has_name(error, known[index].name)) return known[index].status;
  }
  return NPUMGR_STATUS_ERR_FAIL;
}

static npumgr_status_e connect_bus(sd_bus** out_bus) {
  const char* choice = secure_getenv("NPUMGR_BUS");
  if (choice == NULL || *choice == '\0' || strcmp(choice, "system") == 0) {
    return check(sd_bus_open_system(out_bus), "connect to the system bus");
  }
  if (strcmp(choice, "session") == 0) {
    return check(sd_bus_open_user(out_bus), "connect to the session bus");
  }
  return fail(NPUMGR_STATUS_ERR_PARAM_INVALID, "NPUMGR_BUS must be \"system\" or \"session\"");
}

static int begin_call(sd_bus* bus, const char* method, sd_bus_message** out_request) {
  return sd_bus_message_new_method_call(bus, out_request, NPUMGR_BUS_NAME, NPUMGR_OBJECT,
                                        NPUMGR_INTERFACE, method);
}

// `built` is the result of making the request. Jobs have their own time limit, so calls have none.
static npumgr_status_e send_call(int built, sd_bus_message* request, sd_bus_message** out_reply) {
  if (built < 0) return check(built, "pass these arguments to npumgrd");
  SCOPED(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;
  if (sd_bus_call(NULL, request, UINT64_MAX, &error, out_reply) >= 0) return NPUMGR_STATUS_SUCCESS;
  return fail(status_of(&error), error.message != NULL ? error.message : error.name);
}

static npumgr_status_e call(sd_bus* bus, const char* method, sd_bus_message** out_reply,
                            const char* types, ...) {
  SCOPED_MESSAGE request = NULL;
  int result = begin_call(bus, method, &request);
  va_list arguments;
  va_start(arguments, types);
  if (result >= 0) result = sd_bus_message_appendv(request, types, arguments);
  va_end(arguments);
  return send_call(result, request, out_reply);
}

// Where the value of one key of an a{sv} goes.
typedef struct {
  const char* key;
  const char* type;
  void* value;
  size_t size;
  uint32_t* count;  // of an array's elements, or optionally of a string's bytes
} Field;

static int read_value(sd_bus_message* reply, const Field* field) {
  if (strcmp(field->type, "s") == 0) {
    const char* text = NULL;
    const int result = sd_bus_message_read(reply, "s", &text);
    if (result <= 0) return result;
    const int length = snprintf(field->value, field->size, "%s", text);
    if (field->count != NULL) *field->count = length;
    return result;
  }
  if (strcmp(field->type, "ax") == 0) {
    const void* elements = NULL;
    size_t size = 0;
    const int result = sd_bus_message_read_array(reply, 'x', &elements, &size);
    if (result <= 0 || size == 0) return result;
    if (size > field->size) return -EBADMSG;
    memcpy(field->value, elements, size);
    *field->count = size / sizeof(int64_t);
    return result;
  }
  return sd_bus_message_read(reply, field->type, field->value);
}

static int read_entry(sd_bus_message* reply, const Field* fields, size_t count) {
  const char* key = "";
  int result = sd_bus_message_read(reply, "s", &key);
  for (size_t index = 0; result >= 0 && index < count; ++index) {
    if (strcmp(fields[index].key, key) != 0) continue;
    result = sd_bus_message_enter_container(reply, 'v', fields[index].type);
    if (result >= 0) result = read_value(reply, &fields[index]);
    return result < 0 ? result : sd_bus_message_exit_container(reply);
  }
  return result < 0 ? result : sd_bus_message_skip(reply, "v");
}

// Reads a variant that holds an a{sv}, and skips the keys that it does not know.
static npumgr_status_e read_attributes(sd_bus_message* reply, const Field* fields, size_t count) {
  int result = sd_bus_message_enter_container(reply, 'v', "a{sv}");
  if (result >= 0) result = sd_bus_message_enter_container(reply, 'a', "{sv}");
  while (result >= 0 && (result = sd_bus_message_enter_container(reply, 'e', "sv")) > 0) {
    result = read_entry(reply, fields, count);
    if (result >= 0) result = sd_bus_message_exit_container(reply);
  }
  return check_reply(result);
}

npumgr_status_e npumgr_device_get_available_list(npumgr_devices_id* out_devices) {
  if (out_devices == NULL) return fail_null();
  SCOPED_BUS bus = NULL;
  SCOPED_MESSAGE reply = NULL;
  npumgr_status_e status = connect_bus(&bus);
  if (!status) status = call(bus, "ListDevices", &reply, "");
  if (status) return status;
  out_devices->count = 0;
  const char* name = NULL;
  int result = sd_bus_message_enter_container(reply, 'a', "s");
  while (result >= 0 && out_devices->count < NPUMGR_MAX_DEVICES &&
         (result = sd_bus_message_read(reply, "s", &name)) > 0) {
    snprintf(out_devices->names[out_devices->count++], NPUMGR_MAX_NAME_LEN, "%s", name);
  }
  return check_reply(result);
}

npumgr_status_e npumgr_device_get_capabilities(uint32_t device_id,
                                               npumgr_device_capabilities* out_capabilities) {
  if (out_capabilities == NULL) return fail_null();
  SCOPED_BUS bus = NULL;
  SCOPED_MESSAGE reply = NULL;
  npumgr_status_e status = connect_bus(&bus);
  if (!status) status = call(bus, "QueryDevice", &reply, "u", device_id);
  if (status) return status;
  *out_capabilities = (npumgr_device_capabilities){0};
  const Field fields[] = {
      {"transport", "s", out_capabilities->transport, sizeof out_capabilities->transport},
      {"isa", "s", out_capabilities->isa, sizeof out_capabilities->isa},
      {"cores", "u", &out_capabilities->cores},
      {"preferred_block", "u", &out_capabilities->preferred_block},
      {"memory_size", "t", &out_capabilities->memory_size},
  };
  return read_attributes(reply, fields, COUNT_OF(fields));
}

npumgr_status_e npumgr_context_create(uint32_t device_id, int32_t priority,
                                      npumgr_context* out_context) {
  if (out_context == NULL) return fail_null();
  *out_context = NULL;
  SCOPED_BUS bus = NULL;
  SCOPED_MESSAGE reply = NULL;
  uint64_t handle = 0;
  npumgr_status_e status = connect_bus(&bus);
  if (!status) status = call(bus, "CreateContext", &reply, "ui", device_id, priority);
  if (!status) status = check_reply(sd_bus_message_read(reply, "t", &handle));
  if (status) return status;
  *out_context = malloc(sizeof **out_context);
  if (*out_context == NULL) return check(-ENOMEM, "make a context");
  **out_context = (struct npumgr_connection){bus, handle};
  bus = NULL;
  return NPUMGR_STATUS_SUCCESS;
}

npumgr_status_e npumgr_context_destroy(npumgr_context context) {
  if (context == NULL) return fail_null();
  SCOPED_BUS bus = context->bus;
  const uint64_t handle = context->handle;
  free(context);
  return call(bus, "DestroyContext", NULL, "t", handle);
}

static int append_names(sd_bus_message* request, uint32_t count, const char* const* names) {
  int result = sd_bus_message_open_container(request, 'a', "s");
  for (uint32_t index = 0; result >= 0 && index < count; ++index) {
    result = names != NULL ? sd_bus_message_append(request, "s", names[index]) : -EINVAL;
  }
  return result < 0 ? result : sd_bus_message_close_container(request);
}

npumgr_status_e npumgr_network_create(npumgr_context context, int fd, uint32_t n_input,
                                      const char* const* input_names, uint32_t n_output,
                                      const char* const* output_names,
                                      npumgr_network* out_network) {
  if (context == NULL || out_network == NULL) return fail_null();
  SCOPED_MESSAGE request = NULL;
  SCOPED_MESSAGE reply = NULL;
  int result = begin_call(context->bus, "CreateNetwork", &request);
  if (result >= 0) result = sd_bus_message_append(request, "th", context->handle, fd);
  if (result >= 0) result = append_names(request, n_input, input_names);
  if (result >= 0) result = append_names(request, n_output, output_names);
  const npumgr_status_e status = send_call(result, request, &reply);
  return status ? status : check_reply(sd_bus_message_read(reply, "t", out_network));
}

npumgr_status_e npumgr_network_destroy(npumgr_context context, npumgr_network network) {
  if (context == NULL) return fail_null();
  return call(context->bus, "DestroyNetwork", NULL, "tt", context->handle, network);
}

npumgr_status_e npumgr_query_network(npumgr_context context, npumgr_network network,
                                     npumgr_query_inout_num* out_counts) {
  if (context == NULL || out_counts == NULL) return fail_null();
  SCOPED_MESSAGE reply = NULL;
  const npumgr_status_e status =
      call(context->bus, "QueryNetwork", &reply, "tt", context->handle, network);
  if (status) return status;
  return check_reply(sd_bus_message_read(reply, "uu", &out_counts->n_input, &out_counts->n_output));
}

static npumgr_status_e query_tensor(const char* method, npumgr_context context,
                                    npumgr_network network, int index,
                                    npumgr_query_tensor_attr* attr) {
  if (context == NULL || attr == NULL) return fail_null();
  SCOPED_MESSAGE reply = NULL;
  const npumgr_status_e status =
      call(context->bus, method, &reply, "tti", context->handle, network, index);
  if (status) return status;
  *attr = (npumgr_query_tensor_attr){0};
  const Field fields[] = {
      {"name", "s", attr->name, sizeof attr->name, &attr->name_length},
      {"dims", "ax", attr->dims, sizeof attr->dims, &attr->n_dims},
      {"strides", "ax", attr->strides, sizeof attr->strides, &attr->n_dims},
      {"size", "t", &attr->size},
      {"fmt", "s", attr->fmt, sizeof attr->fmt},
      {"type", "s", attr->type, sizeof attr->type},
      {"quant_type", "s", attr->quant_type, sizeof attr->quant_type},
      {"scale", "d", &attr->scale},
      {"zero_point", "i", &attr->zero_point},
  };
  return read_attributes(reply, fields, COUNT_OF(fields));
}

npumgr_status_e npumgr_query_input(npumgr_context context, npumgr_network network, int index,
                                   npumgr_query_tensor_attr* out_attr) {
  return query_tensor("QueryInput", context, network, index, out_attr);
}

npumgr_status_e npumgr_query_output(npumgr_context context, npumgr_network network, int index,
                                    npumgr_query_tensor_attr* out_attr) {
  return query_tensor("QueryOutput", context, network, index, out_attr);
}

npumgr_status_e npumgr_buffer_create(uint64_t size, npumgr_buffer* out_buffer) {
  if (out_buffer == NULL) return fail_null();
  *out_buffer =
      (npumgr_buffer){memfd_create("npumgr", MFD_CLOEXEC | MFD_ALLOW_SEALING), NULL, size};
  const int fd = out_buffer->fd;
  bool made =
      fd >= 0 && ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0;
  if (made && size > 0) {
    void* data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    made = data != MAP_FAILED;
    if (made) out_buffer->data = data;
  }
  if (made) return NPUMGR_STATUS_SUCCESS;
  const int result = -errno;
  npumgr_buffer_destroy(out_buffer);
  return check(result, "make a buffer");
}

void npumgr_buffer_destroy(npumgr_buffer* buffer) {
  if (buffer == NULL) return;
  if (buffer->data != NULL) munmap(buffer->data, buffer->size);
  if (buffer->fd >= 0) close(buffer->fd);
  *buffer = (npumgr_buffer){.fd = -1};
}

npumgr_status_e npumgr_network_set_input(npumgr_context context, npumgr_network network, int index,
                                         int fd, uint64_t offset) {
  if (context == NULL) return fail_null();
  return call(context->bus, "SetInput", NULL, "ttiht", context->handle, network, index, fd, offset);
}

npumgr_status_e npumgr_network_set_output(npumgr_context context, npumgr_network network, int index,
                                          int fd, uint64_t offset) {
  if (context == NULL) return fail_null();
  return call(context->bus, "SetOutput", NULL, "ttiht", context->handle, network, index, fd,
              offset);
}

npumgr_status_e npumgr_network_run(npumgr_context context, npumgr_network network,
                                   uint32_t timeout_us) {
  if (context == NULL) return fail_null();
  return call(context->bus, "Run", NULL, "ttu", context->handle, network, timeout_us);
}

npumgr_status_e npumgr_network_reset_state(npumgr_context context, npumgr_network network) {
  if (context == NULL) return fail_null();
  return call(context->bus, "ResetState", NULL, "tt", context->handle, network);
}
