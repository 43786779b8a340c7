# SPDX-License-Identifier: MIT
npu_library(npu_kernels npu_tensor)
