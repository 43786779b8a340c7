# SPDX-License-Identifier: MIT
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(npu_shared SHARED ${sources})
add_library(npu::npu ALIAS npu_shared)

npu_expose_folder(npu_shared)
npu_use_precompiled(npu_shared)
# Users see only the public headers.
set_property(TARGET npu_shared PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
target_link_libraries(npu_shared
  PUBLIC npu_headers
  PRIVATE npu_compiler npu_control npu_firmware npu_uapi PkgConfig::libdrm Threads::Threads)
target_compile_definitions(npu_shared PRIVATE NPU_LIBRARY_VERSION="${PROJECT_VERSION}")

npu_link_runtime_statically(npu_shared)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(npu_shared PRIVATE LINKER:--version-script=${exports})
set_target_properties(npu_shared PROPERTIES
  OUTPUT_NAME npu
  EXPORT_NAME npu
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${exports})
if(NOT NPU_SANITIZE)
  target_link_options(npu_shared PRIVATE LINKER:--no-undefined)
endif()
