# SPDX-License-Identifier: MIT
# <npu/npu.h> and <npu/npu.hpp>
add_library(npu_headers INTERFACE)
target_include_directories(npu_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
