# SPDX-License-Identifier: MIT
# What every device must do. NPU_DEVICE chooses the one under test.
npu_test(npu_conformance_test npu_runtime_test_support npu_kernel_test_support)
set_tests_properties(npu_conformance_test PROPERTIES ENVIRONMENT NPU_DEVICE=embedded)
