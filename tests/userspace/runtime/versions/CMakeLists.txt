# SPDX-License-Identifier: MIT
npu_test_program(npu_versions_test npu_runtime_test_support npu_uapi PkgConfig::libdrm)
npu_guest_test(versions OPTIONS --standalone COMMAND npu_versions_test)
