# SPDX-License-Identifier: MIT
npu_library(npu_firmware_test_support npu_compiler GTest::gmock)
