# SPDX-License-Identifier: MIT
npu_plugin(litert)
# For <tflite/schema_generated.h>.
add_dependencies(npu_litert npu_compiler)
target_link_libraries(npu_litert PRIVATE npu_format)
