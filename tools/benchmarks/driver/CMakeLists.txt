# SPDX-License-Identifier: MIT
npu_program(driver-benchmark npu::npu npu_base npu_uapi)
