# SPDX-License-Identifier: MIT
set(NPU_FUZZ_ISAS Avx2 CACHE STRING "The instruction sets whose kernels are instrumented")
set(NPU_ORDINARY_BUILD "" CACHE PATH "The build that has the other sets' kernels")

# As the product is compiled, not as the other tests are.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
set(npu_precompiled npu_precompiled)

# What the fuzzers call of libnpu and of the npu command.
set(sources
  userspace/runtime/api/tensor_api.cpp userspace/runtime/format.cpp userspace/runtime/image.cpp
  userspace/runtime/model.cpp userspace/runtime/outcome.cpp userspace/runtime/versioned.cpp
  tools/npu/array.cpp tools/npu/files.cpp tools/npu/npy.cpp tools/npu/terminal.cpp)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/)
add_library(npu_fuzz_support STATIC ${support} ${sources})
target_link_libraries(npu_fuzz_support PUBLIC npu_fuzz_headers)
npu_use_precompiled(npu_fuzz_support)

# Instrumented kernels are slow to compile, so most sets come from the ordinary build.
foreach(library npu_tensor npu_kernels npu_control)
  get_target_property(members ${library} SOURCES)
  foreach(isa ${npu_isas})
    # A kernel's comparisons are loop counts, which teach the fuzzer nothing.
    target_compile_options(${library}_${isa} PRIVATE -fno-sanitize-coverage=trace-cmp)
    if(NOT isa IN_LIST NPU_FUZZ_ISAS OR library STREQUAL npu_control)
      list(REMOVE_ITEM members $<TARGET_OBJECTS:${library}_${isa}>)
    endif()
  endforeach()
  set_target_properties(${library} PROPERTIES SOURCES "${members}")
  get_target_property(folder ${library} BINARY_DIR)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(${library} INTERFACE ${NPU_ORDINARY_BUILD}/${folder}/lib${library}.a)
endforeach()

# Under a sanitizer Highway checks its assertions, which report through its library.
target_link_libraries(npu_base INTERFACE hwy)

add_custom_target(fuzzers)
foreach(source ${targets})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE npu_fuzz_support)
  npu_use_precompiled(fuzz_${name})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
target_link_options(fuzz_rings PRIVATE LINKER:--wrap=clock_gettime,--wrap=nanosleep)
