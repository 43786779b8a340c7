# SPDX-License-Identifier: MIT
# The libFuzzer targets; see docs/fuzzing.md. make/fuzz.mk builds them with Clang in a folder of
# their own. The ordinary build only runs them, and tells the linter how to read them.

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
file(GLOB targets CONFIGURE_DEPENDS targets/*.cpp)

add_library(npu_fuzz_headers INTERFACE)
target_include_directories(npu_fuzz_headers INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(npu_fuzz_headers INTERFACE
  $<TARGET_PROPERTY:npu_shared,COMPILE_DEFINITIONS>)
target_link_libraries(npu_fuzz_headers INTERFACE npu_headers npu_mock_driver)

if(NPU_SANITIZE MATCHES fuzzer)
  include(instrumented.cmake)
  return()
endif()

add_library(npu_fuzz_sources OBJECT EXCLUDE_FROM_ALL ${support} ${targets})
target_link_libraries(npu_fuzz_sources PRIVATE npu_fuzz_headers)

foreach(source ${targets})
  cmake_path(GET source STEM name)
  add_test(NAME fuzz.${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/fuzz/run short ${name})
  set_tests_properties(fuzz.${name} PROPERTIES
    LABELS "host;fuzz" TIMEOUT 1800 ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})
endforeach()
set_tests_properties(fuzz.onnx PROPERTIES FIXTURES_REQUIRED onnx_seeds)
set_tests_properties(fuzz.tflite PROPERTIES FIXTURES_REQUIRED tflite_seeds)
