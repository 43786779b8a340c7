# SPDX-License-Identifier: MIT
option(NPU_PLUGINS "Build the plug-ins for LiteRT and ONNX Runtime" OFF)
set(NPU_PLUGIN_HEADERS "" CACHE PATH "Holds tensorflow/ and onnxruntime/; fetched if empty")
# Python cannot load a library that was built with sanitizers.
if(NOT NPU_PLUGINS AND (NOT NPU_TESTS OR NPU_SANITIZE))
  return()
endif()

set(headers ${NPU_PLUGIN_HEADERS})
if(NOT headers)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/plugin-headers COMMAND_ERROR_IS_FATAL ANY
                  OUTPUT_VARIABLE headers OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

# npu_plugin(framework): libnpu_<framework>.so from this folder.
function(npu_plugin framework)
  set(name npu_${framework})
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} MODULE ${sources})
  npu_expose_folder(${name})
  npu_use_precompiled(${name})
  target_include_directories(${name} SYSTEM PRIVATE ${headers})
  target_link_libraries(${name} PRIVATE npu_plugin_common)
  npu_link_runtime_statically(${name})
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

npu_add_subdirectories()
