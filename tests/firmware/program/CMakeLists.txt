# SPDX-License-Identifier: MIT
npu_test(npu_program_test npu_firmware_test_support)
