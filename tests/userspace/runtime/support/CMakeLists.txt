# SPDX-License-Identifier: MIT
npu_library(npu_runtime_test_support npu::npu npu_compiler GTest::gmock)
