# SPDX-License-Identifier: MIT
# <drm/npu_accel.h> and <npu_device.h>
pkg_check_modules(libdrm REQUIRED IMPORTED_TARGET GLOBAL libdrm)
add_library(npu_uapi INTERFACE)
target_include_directories(npu_uapi INTERFACE .)
target_include_directories(npu_uapi SYSTEM INTERFACE ${libdrm_INCLUDE_DIRS})
