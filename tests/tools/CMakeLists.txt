# SPDX-License-Identifier: MIT
npu_add_subdirectories()
