# SPDX-License-Identifier: MIT
npu_add_subdirectories()

# What needs no device.
npu_test(npu_runtime_test npu_runtime_test_support)

add_test(NAME npu_exports
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-exports $<TARGET_FILE:npu_shared>
                 ${PROJECT_SOURCE_DIR}/userspace/include/npu)
set_tests_properties(npu_exports PROPERTIES LABELS host)
