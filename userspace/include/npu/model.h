// SPDX-License-Identifier: MIT
#ifndef NPU_MODEL_H
#define NPU_MODEL_H

#include <npu/device.h>
#include <npu/status.h>
#include <npu/tensor.h>

// A compiled model. It never changes, and belongs to no device.
typedef struct npu_model npu_model;

typedef struct npu_dimension_value {
  const char* name;
  int64_t value;
} npu_dimension_value;

enum {
  // A model that cannot run still loads, with its inputs, its outputs and the `refusal`.
  NPU_MODEL_ALLOW_UNRUNNABLE = 1 << 0,
  // Uses the caller's memory, or maps the descriptor, in place of a copy. The bytes must stay as
  // they are until the model and its sessions are destroyed.
  NPU_MODEL_BORROW = 1 << 1,
};

typedef struct npu_model_options {
  uint32_t struct_size;
  uint32_t flags;
  // The first axis of every input; 0 keeps the model's own, and makes a symbolic batch 1.
  int64_t batch;
  // Values for symbolic dimensions.
  const npu_dimension_value* dimensions;
  size_t dimension_count;
} npu_model_options;

// Each takes a .tflite, .onnx or .npu file, told apart by content. A path is mapped: replace the
// file by renaming, not by rewriting. The weights of a .npu file are first read by a session.
NPU_API npu_status npu_model_load(const char* path, const npu_model_options* options,
                                  npu_model** out_model);
NPU_API npu_status npu_model_load_fd(int fd, const npu_model_options* options,
                                     npu_model** out_model);
NPU_API npu_status npu_model_load_memory(const void* data, size_t size,
                                         const npu_model_options* options, npu_model** out_model);
NPU_API void npu_model_destroy(npu_model* model);

// Writes a .npu file, all of it or nothing. The same model always gives the same bytes.
NPU_API npu_status npu_model_save(const npu_model* model, const char* path);

// A model with just these outputs, in this order. A name is that of an output or, failing that, of
// an intermediate tensor. What they do not need is dropped.
NPU_API npu_status npu_model_with_outputs(const npu_model* model, const char* const* names,
                                          size_t count, npu_model** out_model);
// The same, by npu_tensor's id.
NPU_API npu_status npu_model_with_output_tensors(const npu_model* model, const uint32_t* ids,
                                                 size_t count, npu_model** out_model);

typedef struct npu_model_info {
  uint32_t struct_size;
  uint32_t input_count;
  uint32_t output_count;
  uint32_t tensor_count;
  uint32_t operator_count;
  uint64_t weight_bytes;
  // Multiply-accumulates in one run.
  uint64_t macs;
  // Why the model cannot run, a line for each offending node; NULL if it can.
  const char* refusal;
} npu_model_info;

// NULL only for a NULL model.
NPU_API const npu_model_info* npu_model_get_info(const npu_model* model);

// The device memory that one session takes, in bytes.
typedef struct npu_footprint {
  uint32_t struct_size;
  uint64_t packed_weight_bytes;
  uint64_t scratch_bytes;
  uint64_t state_bytes;
} npu_footprint;

// A NULL device stands for the embedded one.
NPU_API npu_status npu_model_footprint(const npu_model* model, const npu_device* device,
                                       npu_footprint* out_footprint);

// Inputs and outputs keep the order, names and shapes that the file declares.
NPU_API npu_status npu_model_input(const npu_model* model, size_t index,
                                   const npu_tensor** out_tensor);
NPU_API npu_status npu_model_output(const npu_model* model, size_t index,
                                    const npu_tensor** out_tensor);

// By the whole name, or else the whole signature name.
NPU_API npu_status npu_model_find_input(const npu_model* model, const char* name,
                                        size_t* out_index);
NPU_API npu_status npu_model_find_output(const npu_model* model, const char* name,
                                         size_t* out_index);

// By a part of either name. More than one match is an error that lists them.
NPU_API npu_status npu_model_search_input(const npu_model* model, const char* fragment,
                                          size_t* out_index);
NPU_API npu_status npu_model_search_output(const npu_model* model, const char* fragment,
                                           size_t* out_index);

// Any tensor of the compiled graph, weights included.
NPU_API npu_status npu_model_tensor(const npu_model* model, size_t id,
                                    const npu_tensor** out_tensor);

typedef struct npu_operator {
  uint32_t struct_size;
  // The device's operator, such as "Convolution".
  const char* type;
  // The node's name and operator in the source file; either may be empty.
  const char* name;
  const char* source_type;
  // Tensor ids; -1 for an optional input that is absent.
  const int32_t* inputs;
  const int32_t* outputs;
  uint32_t input_count;
  uint32_t output_count;
  uint64_t macs;
  // Of its inputs, weights and outputs.
  uint64_t bytes;
} npu_operator;

// In the order in which they run.
NPU_API npu_status npu_model_operator(const npu_model* model, size_t index,
                                      const npu_operator** out_operator);

#endif
