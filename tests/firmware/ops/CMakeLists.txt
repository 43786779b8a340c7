# SPDX-License-Identifier: MIT
npu_test(firmware_ops_test npu_firmware_test_support)
npu_add_subdirectories()
