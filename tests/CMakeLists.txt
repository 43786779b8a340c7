# SPDX-License-Identifier: MIT
find_package(GTest REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/guest.cmake)

# Tests take longer to optimise than to run.
set(CMAKE_CXX_FLAGS_RELEASE "-O0")
npu_add_subdirectories()
