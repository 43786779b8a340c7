# SPDX-License-Identifier: MIT
pkg_check_modules(libsystemd REQUIRED IMPORTED_TARGET GLOBAL libsystemd)
npu_add_subdirectories()
