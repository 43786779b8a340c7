# SPDX-License-Identifier: MIT
if(NPU_TESTS)
  npu_add_subdirectories()
endif()
