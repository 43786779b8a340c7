# SPDX-License-Identifier: MIT
include(${PROJECT_SOURCE_DIR}/cmake/pytest.cmake)
npu_pytest(litert_schema host)
