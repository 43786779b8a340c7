# SPDX-License-Identifier: MIT
# The kinds of target in this tree. Each takes its sources from the current folder.

# Lets `target` and its users include the current folder by its path from the root. The root itself
# is on no include path, so including a layer that one does not link fails to compile.
function(npu_expose_folder target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(link ${PROJECT_BINARY_DIR}/layers/${target}/${folder})
  cmake_path(GET link PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${link} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${PROJECT_BINARY_DIR}/layers/${target})
endfunction()

# npu_library(name [dependency...]): a static library of every .cpp file below this folder.
function(npu_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB_RECURSE vector_sources CONFIGURE_DEPENDS *.vector.cpp)
  list(FILTER sources EXCLUDE REGEX "\\.vector\\.cpp$")
  add_library(${name} STATIC ${sources})
  if(vector_sources)
    npu_add_vector_sources(${name} ${vector_sources})
  endif()
  npu_expose_folder(${name})
  npu_use_precompiled(${name})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# npu_program(name [dependency...]): build/bin/name from every .cpp file below this folder.
function(npu_program name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  npu_expose_folder(${name})
  npu_use_precompiled(${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
  npu_link_runtime_statically(${name})
endfunction()

# npu_test_program(name [dependency...]): build/tests/bin/name from this folder's .cpp files.
function(npu_test_program name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  npu_expose_folder(${name})
  npu_use_precompiled(${name})
  target_link_libraries(${name} PRIVATE npu_test_support GTest::gmock GTest::gtest_main ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

# npu_test(name [dependency...]): a test program that CTest runs on the host.
function(npu_test name)
  npu_test_program(${name} ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS host TIMEOUT 600)
endfunction()

# Adds every folder directly below this one that has a CMakeLists.txt.
function(npu_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()
