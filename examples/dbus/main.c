// SPDX-License-Identifier: MIT
// Usage: npu-example-dbus MODEL [OUTPUT_NAME...]
// Queries a network through npumgrd, and runs it on inputs of zeros.
#include <fcntl.h>
#include <inttypes.h>
#include <npumgr.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void check(npumgr_status_e status) {
  if (status == NPUMGR_STATUS_SUCCESS) return;
  fprintf(stderr, "error: %s\n", npumgr_last_error());
  exit(1);
}

static void describe(const char* side, int index, const npumgr_query_tensor_attr* tensor) {
  printf("%s %d: %s, %s [", side, index, tensor->name, tensor->type);
  for (uint32_t axis = 0; axis < tensor->n_dims; ++axis) {
    printf("%s%" PRId64, axis == 0 ? "" : ",", tensor->dims[axis]);
  }
  printf("], %" PRIu64 " bytes\n", tensor->size);
}

int main(int count, char** arguments) {
  if (count < 2) {
    fprintf(stderr, "usage: %s MODEL [OUTPUT_NAME...]\n", arguments[0]);
    return 2;
  }
  const int model = open(arguments[1], O_RDONLY);
  if (model < 0) {
    perror(arguments[1]);
    return 1;
  }

  npumgr_context context = NULL;
  npumgr_network network = 0;
  npumgr_query_inout_num counts;
  check(npumgr_context_create(0, NPUMGR_FLAG_PRIORITY_DEFAULT, &context));
  check(npumgr_network_create(context, model, 0, NULL, count - 2, (const char* const*)arguments + 2,
                              &network));
  close(model);
  check(npumgr_query_network(context, network, &counts));

  npumgr_query_tensor_attr tensor;
  for (int index = 0; index < (int)counts.n_input; ++index) {
    npumgr_buffer input;
    check(npumgr_query_input(context, network, index, &tensor));
    describe("input", index, &tensor);
    check(npumgr_buffer_create(tensor.size, &input));
    check(npumgr_network_set_input(context, network, index, input.fd, 0));
    npumgr_buffer_destroy(&input);
  }
  npumgr_buffer outputs[counts.n_output];
  for (int index = 0; index < (int)counts.n_output; ++index) {
    check(npumgr_query_output(context, network, index, &tensor));
    describe("output", index, &tensor);
    check(npumgr_buffer_create(tensor.size, &outputs[index]));
    check(npumgr_network_set_output(context, network, index, outputs[index].fd, 0));
  }

  check(npumgr_network_run(context, network, 0));
  for (uint32_t index = 0; index < counts.n_output; ++index) {
    printf("output %" PRIu32 " begins with the bytes", index);
    for (uint64_t at = 0; at < outputs[index].size && at < 8; ++at) {
      printf(" %02x", ((const uint8_t*)outputs[index].data)[at]);
    }
    printf("\n");
    npumgr_buffer_destroy(&outputs[index]);
  }
  check(npumgr_context_destroy(context));
  return 0;
}
