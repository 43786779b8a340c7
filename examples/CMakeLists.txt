# SPDX-License-Identifier: MIT
# Each example is also a test.
enable_testing()
npu_add_subdirectories()
