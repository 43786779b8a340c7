# SPDX-License-Identifier: MIT
npu_program(npu-example-digits npu::npu)

add_test(NAME example_digits COMMAND npu-example-digits ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(example_digits PROPERTIES
  LABELS host
  PASS_REGULAR_EXPRESSION "10 of 10 right, on device .+ with instruction set .+")
