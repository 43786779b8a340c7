# SPDX-License-Identifier: MIT
npu_plugin(onnxruntime)
# The host hands over its API table, so nothing of ONNX Runtime is linked.
target_compile_definitions(npu_onnxruntime PRIVATE ORT_API_MANUAL_INIT)
