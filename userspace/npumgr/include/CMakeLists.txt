# SPDX-License-Identifier: MIT
add_library(npumgr_headers INTERFACE)
target_include_directories(npumgr_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
