# SPDX-License-Identifier: MIT
add_executable(npu_operator_table operator_table.cpp)
target_link_libraries(npu_operator_table PRIVATE npu_compiler)
set_target_properties(npu_operator_table PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

set(page ${PROJECT_SOURCE_DIR}/docs/operators.md)
add_custom_target(operator_page COMMAND npu_operator_table > ${page})
add_test(NAME operator_page_is_current
         COMMAND sh -c "\"$0\" | diff \"$1\" - || { echo 'Run: make operator-page'; false; }"
                 $<TARGET_FILE:npu_operator_table> ${page})
set_tests_properties(operator_page_is_current PROPERTIES LABELS host)
