// SPDX-License-Identifier: MIT
#ifndef NPU_TENSOR_H
#define NPU_TENSOR_H

#include <npu/status.h>

#define NPU_MAX_RANK 8
// Holds the name of any data type or layout, with its NUL.
#define NPU_NAME_SIZE 64

// DLPack's codes.
enum {
  NPU_INT = 0,
  NPU_UINT = 1,
  NPU_FLOAT = 2,
  NPU_HANDLE = 3,
  NPU_BFLOAT = 4,
  NPU_COMPLEX = 5,
  NPU_BOOL = 6,
  NPU_FLOAT8_E3M4 = 7,
  NPU_FLOAT8_E4M3 = 8,
  NPU_FLOAT8_E4M3B11FNUZ = 9,
  NPU_FLOAT8_E4M3FN = 10,
  NPU_FLOAT8_E4M3FNUZ = 11,
  NPU_FLOAT8_E5M2 = 12,
  NPU_FLOAT8_E5M2FNUZ = 13,
  NPU_FLOAT8_E8M0FNU = 14,
  NPU_FLOAT6_E2M3FN = 15,
  NPU_FLOAT6_E3M2FN = 16,
  NPU_FLOAT4_E2M1FN = 17,
};

// Laid out as DLPack's DLDataType: {NPU_FLOAT, 32, 1} is float32.
typedef struct npu_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} npu_dtype;

// Reads TVM's spelling: "int8", "float32x4", "bfloat16", "float8_e4m3fn".
NPU_API npu_status npu_dtype_parse(const char* text, npu_dtype* out_dtype);
NPU_API npu_status npu_dtype_name(npu_dtype dtype, char out_name[NPU_NAME_SIZE]);
// The bytes that `count` elements take. Types below a byte are packed.
NPU_API npu_status npu_dtype_size(npu_dtype dtype, uint64_t count, uint64_t* out_size);

// A tensor as its file declares it. A model hands these out; to size or convert other data, fill
// in the fields down to `quantized_axis` yourself.
typedef struct npu_tensor {
  uint32_t struct_size;
  npu_dtype dtype;
  uint32_t rank;
  // Outermost first. Only a model that cannot run has -1, for a dimension without a value.
  int64_t shape[NPU_MAX_RANK];
  // A letter per axis, such as "NHWC"; empty where the model does not show which is which.
  const char* axes;
  const char* name;

  // real = scale * (stored - zero_point). A plain tensor has no scales. With more than one, there
  // is one for each index along quantized_axis, which is otherwise -1.
  const float* scales;
  const int32_t* zero_points;
  uint32_t scale_count;
  int32_t quantized_axis;

  // Its place in npu_model_tensor().
  uint32_t id;
  bool constant;
  // If the one scale is 2 to the power of -fix_point and the zero point is 0.
  bool has_fix_point;
  int32_t fix_point;
  // These strings are empty where the file has none.
  const char* signature_name;
  const char* dimension_names[NPU_MAX_RANK];
  // Dense and in the declared order, in bytes; 0 while a dimension has no value.
  int64_t strides[NPU_MAX_RANK];
  uint64_t size;
  uint64_t elements;
} npu_tensor;

// The extents of a tensor's named axes; 1 for an axis that it lacks.
typedef struct npu_dimensions {
  int64_t batch;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t elements_per_item;
} npu_dimensions;

// `axes` names the tensor's axes, or is NULL to use its own. Unknown axes are an error.
NPU_API npu_status npu_tensor_dimensions(const npu_tensor* tensor, const char* axes,
                                         npu_dimensions* out_dimensions);

// How a tensor is held in memory. NULL and zero fields mean its own type, dense, as declared.
// Bytes between elements are padding: ignored when read, and zeroed when written.
typedef struct npu_format {
  uint32_t struct_size;
  // float32 for a quantised tensor is quantised or dequantised; uint8 for int8, or the reverse, is
  // shifted by 128; float16 and bfloat16 go to and from float32. Nothing else is converted.
  npu_dtype dtype;
  // "declared"; the axes in memory order, as "NHWC" or "NCHW"; channel blocks, as "NC16HW16" or as
  // "blocked" with `block`; or "device", with `block`.
  const char* layout;
  // Names the tensor's declared axes, where the model does not.
  const char* axes;
  // For "device", it is npu_device_info's preferred_block, which a binding need not state.
  uint32_t block;
  // Rows start at multiples of row_alignment bytes, or are row_pitch bytes apart.
  uint32_t row_alignment;
  uint64_t row_pitch;
  // In place of all the above but dtype: bytes between neighbours along each declared axis.
  // Strides that are negative or overlap are NPU_UNSUPPORTED.
  const int64_t* strides;
  size_t stride_count;
  // In place of all the above but axes: an input's memory holds this frame, which the device
  // converts. It is for bindings, npu_tensor_size() and npu_image_get_mapping().
  const struct npu_image* image;
} npu_format;

// A format worked out for one tensor. The axes are in memory order; a channel block adds one.
typedef struct npu_geometry {
  uint32_t struct_size;
  npu_dtype dtype;
  // Such as "NHWC" or "NC16HW16"; "none" where the axes have no names.
  char layout[NPU_NAME_SIZE];
  uint32_t rank;
  int64_t extents[NPU_MAX_RANK + 1];
  int64_t strides[NPU_MAX_RANK + 1];  // bytes
  uint64_t size;
} npu_geometry;

// A buffer of this size binds, and one a byte shorter is refused.
NPU_API npu_status npu_tensor_size(const npu_tensor* tensor, const npu_format* format,
                                   uint64_t* out_size);
NPU_API npu_status npu_tensor_geometry(const npu_tensor* tensor, const npu_format* format,
                                       npu_geometry* out_geometry);

// Changes layout and type in one pass, on the calling thread. The two sides must not overlap.
NPU_API npu_status npu_tensor_convert(const npu_tensor* tensor, const npu_format* from,
                                      const void* source, size_t source_size, const npu_format* to,
                                      void* destination, size_t destination_size);

#endif
