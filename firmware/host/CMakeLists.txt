# SPDX-License-Identifier: MIT
find_package(CLI11 REQUIRED)
pkg_check_modules(libseccomp REQUIRED IMPORTED_TARGET GLOBAL libseccomp)
npu_program(npu-device npu_control npu_qemu CLI11::CLI11 PkgConfig::libseccomp)
