# SPDX-License-Identifier: MIT
npu_library(npu_base Threads::Threads)
