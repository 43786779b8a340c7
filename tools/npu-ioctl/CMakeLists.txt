# SPDX-License-Identifier: MIT
npu_program(npu-ioctl npu_base npu_uapi PkgConfig::libdrm)
