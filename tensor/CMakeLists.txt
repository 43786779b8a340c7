# SPDX-License-Identifier: MIT
npu_library(npu_tensor npu_base)
