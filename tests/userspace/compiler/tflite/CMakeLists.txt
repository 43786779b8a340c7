# SPDX-License-Identifier: MIT
include(${PROJECT_SOURCE_DIR}/cmake/pytest.cmake)
npu_pytest(tflite_oracle host)
set_property(TEST tflite_oracle APPEND PROPERTY ENVIRONMENT NPU_PYTHON_ENVIRONMENT=oracle)
