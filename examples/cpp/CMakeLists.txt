# SPDX-License-Identifier: MIT
npu_program(npu-example-cpp npu::npu)
# The oldest standard that the public headers promise.
set_target_properties(npu-example-cpp PROPERTIES CXX_STANDARD 20)

add_test(NAME example_cpp
         COMMAND npu-example-cpp ${PROJECT_SOURCE_DIR}/examples/digits/digits.tflite)
set_tests_properties(example_cpp PROPERTIES
  LABELS host
  PASS_REGULAR_EXPRESSION "MACs +[0-9]+ ns.*Computed for [0-9]+ ns")
