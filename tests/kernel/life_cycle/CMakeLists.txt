# SPDX-License-Identifier: MIT
npu_test_program(npu_life_cycle_test npu_kernel_test_support)

# The memory puts buffers above 4 GiB. The stock kernel cannot inject allocation failures.
set(shared Binding.*:TwoDevices.*:Recovery.*:Loss.*)
npu_guest_test(life_cycle OPTIONS --devices 2 --memory 5G
               COMMAND npu_life_cycle_test --gtest_filter=${shared}:Pci.*:HighMemory.*)
npu_guest_test(life_cycle KERNELS debug OPTIONS --devices 2
               COMMAND npu_life_cycle_test --gtest_filter=${shared}:Pci.*:FailingProbe.*)
npu_guest_test(life_cycle KERNELS stock debug TRANSPORTS local OPTIONS --devices 2
               COMMAND npu_life_cycle_test --gtest_filter=${shared}:Service.*:Window.*)

# Shared files survive neither a suspend nor, in QEMU 7.2, the unplugging of an ivshmem device.
npu_guest_test(suspend_and_unplug KERNELS debug TRANSPORTS pci local OPTIONS --standalone --devices 2
               COMMAND npu_life_cycle_test --gtest_filter=Suspend.*:Unplug.*)

set(refuses ${CMAKE_CURRENT_SOURCE_DIR}/refuses-device)
npu_guest_test(bounce_buffers OPTIONS --no-load --append swiotlb=force
               COMMAND ${refuses} "bounce buffers")
npu_guest_test(iommu
               OPTIONS --no-load --append intel_iommu=on --qemu-argument=-device
                       --qemu-argument=intel-iommu
               COMMAND ${refuses} iommu=pt)
