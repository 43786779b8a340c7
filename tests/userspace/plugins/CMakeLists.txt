# SPDX-License-Identifier: MIT
if(NOT NPU_SANITIZE)
  include(${PROJECT_SOURCE_DIR}/cmake/pytest.cmake)
  npu_pytest(plugins host . -k "not guest")
  npu_pytest(plugins.stock.pci guest . -k guest)
endif()
