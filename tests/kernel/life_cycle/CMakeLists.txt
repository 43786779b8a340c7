# SPDX-License-Identifier: MIT
npu_test_program(npu_life_cycle_test npu_kernel_test_support)

# life_cycle_test(kernel transport "npu-vm options" suite...)
function(life_cycle_test kernel transport options)
  list(JOIN ARGN ":" filter)
  npu_guest_test(life_cycle KERNELS ${kernel} TRANSPORTS ${transport} OPTIONS --devices 2 ${options}
                 COMMAND npu_life_cycle_test --gtest_filter=${filter})
endfunction()

set(everywhere RandomCalls.* Binding.* TwoDevices.* Recovery.* Loss.*)
life_cycle_test(stock pci "--memory;5G;--cpus;2" ${everywhere} Pci.* HighMemory.*)
life_cycle_test(stock local "" ${everywhere} Service.* Window.*)

# The debug kernel is slow, and gets the tests that free the most. Shared files do not survive a
# suspend.
# Only without PAT may a test map the shared memory beside the driver.
life_cycle_test(debug pci "--standalone;--append;nopat"
                FaultyDevice.* RandomCalls.* Binding.* FailingProbe.* Suspend.* Loss.Killed*)
life_cycle_test(debug local --standalone
                Window.* FaultyDevice.* Binding.UnbindFails* Suspend.* Loss.Killed*)

npu_guest_test(reboot OPTIONS --standalone --no-load --qemu-argument=-action
                              --qemu-argument=reboot=reset
               COMMAND npu_life_cycle_test --gtest_filter=Reboot.InOrder*)
npu_guest_test(hard_reset OPTIONS --standalone --no-load
               COMMAND npu_life_cycle_test --gtest_filter=Reboot.WithoutWarning*)
set_tests_properties(hard_reset.stock.pci PROPERTIES
  PASS_REGULAR_EXPRESSION "sysrq: Resetting.*the guest ended before its command did")

# QEMU 7.2 is unsound once an ivshmem device has been unplugged, so nothing else shares this boot.
npu_guest_test(unplug OPTIONS --devices 2 --standalone
               COMMAND npu_life_cycle_test --gtest_filter=Unplug.*)

set(refuses ${CMAKE_CURRENT_SOURCE_DIR}/refuses-device)
npu_guest_test(bounce_buffers OPTIONS --no-load --append swiotlb=force
               COMMAND ${refuses} "bounce buffers")
npu_guest_test(iommu
               OPTIONS --no-load --append intel_iommu=on --qemu-argument=-device
                       --qemu-argument=intel-iommu
               COMMAND ${refuses} iommu=pt)

add_test(NAME make_load COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-load ${PROJECT_BINARY_DIR})
set_tests_properties(make_load PROPERTIES LABELS guest TIMEOUT 7200)
