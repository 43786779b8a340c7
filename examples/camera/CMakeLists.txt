# SPDX-License-Identifier: MIT
# It needs a camera, so tests/userspace/python/test_images.py runs it in a guest.
npu_program(npu-example-camera npu::npu)
