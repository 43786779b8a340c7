# SPDX-License-Identifier: MIT
npu_program(npu-vm npu_base npu_qemu)
add_dependencies(npu-vm npu-device)

# npu-vm finds its scripts and the module's source in ../share/npu.
set(share ${PROJECT_BINARY_DIR}/share/npu)
file(MAKE_DIRECTORY ${share})
foreach(folder kernel scripts uapi tools/npu-vm/guest)
  cmake_path(GET folder FILENAME name)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${share}/${name} SYMBOLIC)
endforeach()
