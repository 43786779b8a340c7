# SPDX-License-Identifier: MIT
# libnpu's tests under the sanitizers, built by `make test-sanitizers`. Each program has its own
# instrumented copy of libnpu and of the sources that it lists, which takes the place of theirs in
# the ordinary libraries. NPU_SANITIZE instruments everything, at the price of a whole new build.
if(NPU_SANITIZE)
  return()
endif()

function(npu_sanitized_test name sanitizers)
  set(patterns userspace/runtime/*.cpp userspace/runtime/*/*.cpp
               tests/userspace/runtime/conformance/*.cpp ${ARGN})
  list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "\\.vector\\.cpp$")
  add_executable(${name} EXCLUDE_FROM_ALL ${sources})

  # Headers take most of the time, so files are compiled in groups.
  foreach(source ${sources})
    if(source MATCHES "/(tests/)?userspace/runtime/((conformance|embedded|kernel)/)?[a-z_]+\\.cpp$")
      string(MAKE_C_IDENTIFIER "${CMAKE_MATCH_1}runtime" group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  set_target_properties(${name} PROPERTIES
    UNITY_BUILD ON
    UNITY_BUILD_MODE GROUP
    EXPORT_COMPILE_COMMANDS OFF
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${name} PRIVATE $<TARGET_PROPERTY:npu_shared,COMPILE_DEFINITIONS>)
  target_compile_options(${name} PRIVATE
    -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all -Wno-subobject-linkage)
  target_link_options(${name} PRIVATE -fsanitize=${sanitizers})
  target_link_libraries(${name} PRIVATE
    npu_runtime_test_support npu_kernel_test_support npu_control GTest::gtest_main)
endfunction()

set(concurrent firmware/control/scheduler.cpp firmware/control/fair_queue.cpp
               firmware/program/session.cpp firmware/program/thread_pool.cpp)
npu_sanitized_test(npu_thread_test thread ${concurrent})
npu_sanitized_test(npu_address_test address,undefined ${concurrent}
                   tensor/*.cpp tests/userspace/runtime/*.cpp)
