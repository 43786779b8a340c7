# SPDX-License-Identifier: MIT
# Compiles *.vector.cpp files once for each instruction set in base/isa.h.

find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

set(npu_isas Portable)
set(npu_flags_Portable -DHWY_COMPILE_ONLY_EMU128)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND npu_isas Avx2 AvxVnni Avx512Vnni)
  set(npu_flags_Avx2 -DHWY_COMPILE_ONLY_STATIC -DHWY_DISABLE_PCLMUL_AES -march=x86-64-v3)
  set(npu_flags_AvxVnni ${npu_flags_Avx2} -mavxvnni)
  set(npu_flags_Avx512Vnni ${npu_flags_Avx2} -march=x86-64-v4 -mavx512vnni -mavx512vbmi)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  list(APPEND npu_isas NeonDot)
  # Highway asks for the cryptographic extension, though nothing here uses it.
  set(npu_flags_NeonDot -DHWY_COMPILE_ONLY_STATIC -march=armv8.2-a+dotprod+crypto)
endif()

function(npu_add_vector_sources target)
  foreach(isa ${npu_isas})
    add_library(${target}_${isa} OBJECT ${ARGN})
    target_include_directories(${target}_${isa} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
    target_include_directories(${target}_${isa} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
    target_compile_options(${target}_${isa} PRIVATE -DNPU_COMPILED_ISA=${isa} ${npu_flags_${isa}})
    if(isa STREQUAL AvxVnni)
      # The linter would read what it reads for Avx2 again, but for two instructions.
      set_target_properties(${target}_${isa} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${isa}>)
  endforeach()
endfunction()
