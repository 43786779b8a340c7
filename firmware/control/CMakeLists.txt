# SPDX-License-Identifier: MIT
npu_library(npu_control npu_firmware npu_uapi Threads::Threads)
target_compile_definitions(npu_control PRIVATE NPU_FIRMWARE_VERSION="${PROJECT_VERSION}")
