# SPDX-License-Identifier: MIT
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(cpu-mask MODULE cpu_mask.cpp)
endif()
