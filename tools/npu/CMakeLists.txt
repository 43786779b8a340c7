# SPDX-License-Identifier: MIT
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(pictures REQUIRED IMPORTED_TARGET stb libexif)

npu_program(npu npu::npu npu_base CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::pictures)
# Optimising these two libraries takes far longer than they ever run.
set_source_files_properties(main.cpp json.cpp PROPERTIES
  COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
