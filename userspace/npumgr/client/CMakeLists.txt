# SPDX-License-Identifier: MIT
add_library(npumgr SHARED client.c)
target_compile_definitions(npumgr PRIVATE _GNU_SOURCE)
target_link_libraries(npumgr PUBLIC npumgr_headers PRIVATE PkgConfig::libsystemd)
set_target_properties(npumgr PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR})
