# SPDX-License-Identifier: MIT
find_package(CLI11 REQUIRED)
npu_program(npu-device npu_host CLI11::CLI11)
