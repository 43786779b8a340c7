# SPDX-License-Identifier: MIT
# <tflite/schema_generated.h>, for npu_compiler alone
set(tflite_schema ${PROJECT_BINARY_DIR}/generated/tflite/schema_generated.h)
add_custom_command(
  OUTPUT ${tflite_schema}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums -o ${PROJECT_BINARY_DIR}/generated/tflite
          ${CMAKE_CURRENT_LIST_DIR}/schema.fbs
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/schema.fbs)
target_sources(npu_compiler PRIVATE ${tflite_schema})

# FlexBuffers needs a compiled library only to read numbers from strings, which we never ask of it.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/layers.cpp PROPERTIES
  COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0 SKIP_PRECOMPILE_HEADERS ON)
