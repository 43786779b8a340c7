# SPDX-License-Identifier: MIT
npu_library(npu_mock_driver npu_control npu_firmware_test_support)
