# SPDX-License-Identifier: MIT
npu_library(npu_kernel_test_support npu_base npu_uapi PkgConfig::libdrm GTest::gmock)
