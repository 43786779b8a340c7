# SPDX-License-Identifier: MIT
npu_library(npu_compiler npu_firmware)
include(tflite/schema.cmake)
include(onnx/schema.cmake)
