# SPDX-License-Identifier: MIT
find_package(benchmark REQUIRED)
npu_program(conversion-benchmark npu_tensor benchmark::benchmark)
