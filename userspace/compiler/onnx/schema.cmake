# SPDX-License-Identifier: MIT
# protozero decodes protocol buffers in place, so weights are never copied out of the file.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(npu_compiler SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
