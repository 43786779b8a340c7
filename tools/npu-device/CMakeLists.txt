# SPDX-License-Identifier: MIT
find_package(CLI11 REQUIRED)
npu_program(npu-device npu_host CLI11::CLI11)
# Optimising CLI11 takes far longer than it ever runs.
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
