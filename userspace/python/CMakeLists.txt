# SPDX-License-Identifier: MIT
# The extension module of the wheel. `pip install .` builds it together with libnpu. As a project of
# its own, it takes a libnpu.so that is built already from NPU_LIBRARY.
cmake_minimum_required(VERSION 4.4)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(npu_python LANGUAGES CXX)
  include(../../cmake/compiler.cmake)
  add_library(npu::npu SHARED IMPORTED)
  set_target_properties(npu::npu PROPERTIES
    IMPORTED_LOCATION ${NPU_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/../include)
elseif(NPU_TESTS)
  # Only so that the linter has its compile commands.
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/python-env test COMMAND_ERROR_IS_FATAL ANY
                  OUTPUT_VARIABLE environment OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(Python_EXECUTABLE ${environment}/bin/python)
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)
elseif(NOT SKBUILD)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(_native PRIVATE npu::npu Python::NumPy)
npu_link_runtime_statically(_native)
set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN)

if(SKBUILD)
  install(TARGETS _native DESTINATION npu COMPONENT python)
  # Under its soname, as a wheel holds no links.
  install(CODE "file(REAL_PATH \"$<TARGET_FILE:npu::npu>\" library)
                file(INSTALL \${library} DESTINATION \${CMAKE_INSTALL_PREFIX}/npu RENAME libnpu.so.0)"
          COMPONENT python)
endif()
