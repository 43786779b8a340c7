# SPDX-License-Identifier: MIT
npu_library(npu_program npu_tensor npu_format)
set_source_files_properties(image.cpp PROPERTIES COMPILE_DEFINITIONS NPU_VERSION="${PROJECT_VERSION}")
