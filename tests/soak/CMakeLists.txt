# SPDX-License-Identifier: MIT
# The short form. `make soak` runs the long one.
npu_test_program(npu_soak_test npu_runtime_test_support npu_kernel_test_support)
npu_guest_test(soak TRANSPORTS pci local OPTIONS --standalone COMMAND npu_soak_test)
