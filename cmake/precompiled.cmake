# SPDX-License-Identifier: MIT
# Half of a file's compile time goes to the same few headers, so they are compiled once.

# npu_precompile(name [header...]): for the targets in this folder and below it.
function(npu_precompile name)
  set(empty ${PROJECT_BINARY_DIR}/generated/empty.cpp)
  file(CONFIGURE OUTPUT ${empty} CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${empty})
  target_link_libraries(${name} PRIVATE npu_format)
  target_precompile_headers(${name} PRIVATE
    <algorithm> <array> <cmath> <format> <functional> <map> <memory> <numeric> <optional> <span>
    <string> <vector> <npu_program_generated.h> ${ARGN})
  set(npu_precompiled ${name})
  return(PROPAGATE npu_precompiled)
endfunction()

function(npu_use_precompiled target)
  if(NOT npu_precompiled)
    return()
  endif()
  target_precompile_headers(${target} REUSE_FROM ${npu_precompiled})
  # For programs too, as the headers suit only code that is compiled the way they were.
  target_compile_options(${target} PRIVATE -fPIC)
  target_link_libraries(${target} PRIVATE $<COMPILE_ONLY:npu_format>)
endfunction()
