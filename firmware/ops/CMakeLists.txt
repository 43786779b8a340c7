# SPDX-License-Identifier: MIT
npu_library(npu_ops npu_program npu_kernels)

# What the layers above link. Operators register themselves, so nothing refers to their objects.
add_library(npu_firmware INTERFACE)
target_link_libraries(npu_firmware INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,npu_ops>)
