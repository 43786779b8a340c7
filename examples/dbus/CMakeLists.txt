# SPDX-License-Identifier: MIT
# It needs a bus, so tests/userspace/npumgr runs it.
add_executable(npu-example-dbus main.c)
target_link_libraries(npu-example-dbus PRIVATE npumgr)
