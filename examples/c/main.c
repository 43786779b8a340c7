// SPDX-License-Identifier: MIT
// Runs a model of one image and one output on a grey picture, in float32 whatever its own types.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <npu/npu.h>

static void check(npu_status status) {
  if (status == NPU_OK) return;
  fprintf(stderr, "%s: %s\n", npu_status_name(status), npu_last_error());
  exit(1);
}

// Memory for a tensor in a format.
static npu_binding allocate(const npu_tensor* tensor, const npu_format* format) {
  npu_binding binding = {.format = format};
  check(npu_tensor_size(tensor, format, &binding.size));
  binding.data = malloc(binding.size);
  if (binding.data == NULL) abort();
  return binding;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: npu-example-c MODEL\n");
    return 2;
  }

  npu_model* model = NULL;
  const npu_tensor* image = NULL;
  const npu_tensor* scores = NULL;
  check(npu_model_load(argv[1], NULL, &model));
  check(npu_model_input(model, 0, &image));
  check(npu_model_output(model, 0, &scores));

  const npu_format flat = {.struct_size = sizeof flat, .dtype = {NPU_FLOAT, 32, 1}};
  npu_format planar = flat;
  planar.layout = "NCHW";
  const npu_binding input = allocate(image, &planar);
  const npu_binding output = allocate(scores, &flat);
  printf("The input takes %" PRIu64 " bytes as declared, and %" PRIu64 " bytes in NCHW float32.\n",
         image->size, input.size);

  float* pixels = input.data;
  for (uint64_t index = 0; index < image->elements; ++index) pixels[index] = 0.5F;

  // The device quantises and reorders on the way in, and dequantises on the way out.
  npu_session* session = NULL;
  check(npu_session_create(NULL, model, NULL, &session));
  check(npu_session_run(session, &input, 1, &output, 1));

  const float* values = output.data;
  uint64_t best = 0;
  for (uint64_t index = 1; index < scores->elements; ++index) {
    if (values[index] > values[best]) best = index;
  }
  printf("The largest output is number %" PRIu64 ", at %g.\n", best, values[best]);

  free(input.data);
  free(output.data);
  npu_session_destroy(session);
  npu_model_destroy(model);
  return 0;
}
