# SPDX-License-Identifier: MIT
find_package(GTest REQUIRED)

# Tests take longer to optimise than to run.
set(CMAKE_CXX_FLAGS_RELEASE "-O0")
npu_add_subdirectories()
