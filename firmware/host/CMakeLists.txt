# SPDX-License-Identifier: MIT
pkg_check_modules(libseccomp REQUIRED IMPORTED_TARGET GLOBAL libseccomp)
npu_library(npu_host npu_control npu_qemu PkgConfig::libseccomp)
