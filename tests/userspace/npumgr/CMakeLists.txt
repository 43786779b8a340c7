# SPDX-License-Identifier: MIT
npu_test(npumgr_test npumgr npu_runtime_test_support PkgConfig::libsystemd)
add_dependencies(npumgr_test npumgrd npu-example-dbus)
target_compile_definitions(npumgr_test PRIVATE
  NPUMGRD_PROGRAM="$<TARGET_FILE:npumgrd>"
  NPUMGR_EXAMPLE_PROGRAM="$<TARGET_FILE:npu-example-dbus>"
  NPU_PACKAGING_FOLDER="${PROJECT_SOURCE_DIR}/packaging")

# Through npu.ko: what depends on the backend.
npu_guest_test(npumgr COMMAND npumgr_test
               --gtest_filter=*Devices:*SharedBuffers:*Shrinks*:*Job*:*Priority*)
