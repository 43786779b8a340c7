# SPDX-License-Identifier: MIT
# They are built as a user would build them.
unset(npu_precompiled)
# Each example is also a test.
enable_testing()
npu_add_subdirectories()
