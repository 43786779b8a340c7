# SPDX-License-Identifier: MIT
npu_library(npu_qemu npu_base npu_uapi)
