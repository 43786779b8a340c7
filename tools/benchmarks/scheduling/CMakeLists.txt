# SPDX-License-Identifier: MIT
npu_program(scheduling-benchmark npu::npu npu_base npu_uapi Threads::Threads)
