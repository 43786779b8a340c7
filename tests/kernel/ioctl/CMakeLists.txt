# SPDX-License-Identifier: MIT
add_executable(npu_caller_32_bit caller_32_bit.c)
target_link_libraries(npu_caller_32_bit PRIVATE npu_uapi)
target_compile_definitions(npu_caller_32_bit PRIVATE _FILE_OFFSET_BITS=64)
# The kernel's x86 headers serve both widths.
target_compile_options(npu_caller_32_bit PRIVATE
  -m32 -fno-sanitize=all -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
# With the C library alone, since the compiler may have no 32-bit runtime of its own.
target_link_options(npu_caller_32_bit PRIVATE
  -m32 -fno-sanitize=all -no-pie -nostdlib -L/usr/lib32 /usr/lib32/crt1.o)
target_link_libraries(npu_caller_32_bit PRIVATE c)
set_target_properties(npu_caller_32_bit PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

npu_test_program(npu_ioctl_test npu_kernel_test_support npu_compiler)
add_dependencies(npu_ioctl_test npu_caller_32_bit npu npu-vm)
set_source_files_properties(query_test.cpp PROPERTIES
  COMPILE_DEFINITIONS NPU_CALLER_32_BIT="$<TARGET_FILE:npu_caller_32_bit>")

# A suite's name says if it needs what only one of the kernels has.
npu_guest_test(ioctl KERNELS stock TRANSPORTS pci local
  OPTIONS --cpus 2
  COMMAND npu_ioctl_test --gtest_filter=-DebugKernel*)
# The debug kernel is slow, so PCI gets only KUnit and the suites in which the transport matters.
npu_guest_test(ioctl KERNELS debug TRANSPORTS local
  COMMAND npu_ioctl_test --gtest_filter=-StockKernel*:*Kunit*)
npu_guest_test(ioctl KERNELS debug TRANSPORTS pci
  OPTIONS --append kunit.enable=1
  COMMAND npu_ioctl_test --gtest_filter=DebugKernel*:DmaBufs.*:Ping.*:Recovery.*)
npu_guest_test(ioctl_under_signals
  COMMAND env NPU_TEST_SIGNALS=1 $<TARGET_FILE:npu_ioctl_test> --gtest_filter=-*Kernel*)
