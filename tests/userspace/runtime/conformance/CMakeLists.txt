# SPDX-License-Identifier: MIT
# What every device must do. NPU_DEVICE chooses the one under test.
npu_test(npu_conformance_test npu_runtime_test_support npu_kernel_test_support)
set_tests_properties(npu_conformance_test PROPERTIES ENVIRONMENT NPU_DEVICE=embedded)

npu_guest_test(conformance TRANSPORTS pci local COMMAND npu_conformance_test)
npu_guest_test(conformance KERNELS debug TRANSPORTS local COMMAND npu_conformance_test)
# Only a guest has other drivers' dma-bufs and sync_files to give the embedded device.
npu_guest_test(conformance_embedded
               COMMAND env NPU_DEVICE=embedded $<TARGET_FILE:npu_conformance_test>
                       --gtest_filter=Buffers.*:Jobs.*:Chains.*)
