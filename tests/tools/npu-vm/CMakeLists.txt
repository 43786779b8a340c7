# SPDX-License-Identifier: MIT
include(${PROJECT_SOURCE_DIR}/cmake/pytest.cmake)
npu_pytest(npu_vm guest test_npu_vm.py test_npu_ioctl.py)
