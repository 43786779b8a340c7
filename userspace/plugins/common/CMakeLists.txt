# SPDX-License-Identifier: MIT
npu_library(npu_plugin_common npu::npu npu_base)
