# SPDX-License-Identifier: MIT
add_executable(npu-example-c main.c)
target_link_libraries(npu-example-c PRIVATE npu::npu)

add_test(NAME example_c COMMAND npu-example-c ${PROJECT_SOURCE_DIR}/examples/digits/digits.tflite)
set_tests_properties(example_c PROPERTIES
  LABELS host
  PASS_REGULAR_EXPRESSION "bytes in NCHW.*The largest output is number [0-9]")
