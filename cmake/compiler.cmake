# SPDX-License-Identifier: MIT
# Language and compiler settings for every target.

# Clang builds the fuzzers, on GCC's standard library.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} is GCC ${CMAKE_CXX_COMPILER_VERSION}, and GCC 16 is "
                      "needed. Name it in CC and CXX, and run `make clean`.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Exact results need every float product rounded where the source rounds it.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers)
if(NPU_WERROR)
  add_compile_options(-Werror)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Kernel tables are defined in the files that are compiled per instruction set.
  add_compile_options(-Wno-undefined-var-template)
endif()
if(NPU_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${NPU_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${NPU_SANITIZE})
endif()

# Lets `target` run where libstdc++ is older than the compiler's. The sanitizers' own libraries
# need the shared one. libgcc stays shared: glibc ends a thread through that unwinder, and a second
# copy aborts when it meets the other's state.
function(npu_link_runtime_statically target)
  if(NOT NPU_SANITIZE)
    target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--exclude-libs,libstdc++.a)
    # std::format brings in a conversion of bfloat16 that Debian 12's shared libgcc lacks.
    target_link_options(${target} PRIVATE LINKER:--undefined=__extendbfsf2,-lgcc)
  endif()
endfunction()
