# SPDX-License-Identifier: MIT
npu_test(control_test npu_mock_driver)
