# SPDX-License-Identifier: MIT
npu_program(scheduling-benchmark npu::npu Threads::Threads)
