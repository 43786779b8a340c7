# SPDX-License-Identifier: MIT
npu_library(npu_test_support npu_base GTest::gmock)
