# SPDX-License-Identifier: MIT
npu_test(npu_convolution_test npu_firmware_test_support)
