# SPDX-License-Identifier: MIT
npu_test(npu_device_test npu_host npu_mock_driver)
add_dependencies(npu_device_test npu-device)
target_compile_definitions(npu_device_test PRIVATE NPU_DEVICE_PROGRAM="$<TARGET_FILE:npu-device>")
