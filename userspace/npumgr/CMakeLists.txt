# SPDX-License-Identifier: MIT
if(SKBUILD)
  return()
endif()
pkg_check_modules(libsystemd REQUIRED IMPORTED_TARGET GLOBAL libsystemd)
npu_add_subdirectories()
