# SPDX-License-Identifier: MIT
npu_library(npu_base fmt::fmt Threads::Threads)
