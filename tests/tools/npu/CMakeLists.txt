# SPDX-License-Identifier: MIT
include(${PROJECT_SOURCE_DIR}/cmake/pytest.cmake)
npu_pytest(npu_command host . -k "not guest")
npu_pytest(npu_command.stock.pci guest . -k guest)
