# SPDX-License-Identifier: MIT
add_executable(npu-example-c main.c)
target_link_libraries(npu-example-c PRIVATE npu::npu)
# The oldest standard that the public headers promise.
set_target_properties(npu-example-c PROPERTIES C_STANDARD 11)

add_test(NAME example_c COMMAND npu-example-c ${PROJECT_SOURCE_DIR}/examples/digits/digits.tflite)
set_tests_properties(example_c PROPERTIES
  LABELS host
  PASS_REGULAR_EXPRESSION "bytes in NCHW.*The largest output is number [0-9]")
