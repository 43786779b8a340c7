# SPDX-License-Identifier: MIT
npu_test(tensor_test npu_tensor)
