# SPDX-License-Identifier: MIT
# libnpu's tests under ThreadSanitizer, and under AddressSanitizer with UBSan.

.PHONY: test-sanitizers

test-sanitizers: everything
	@cmake --build $(BUILD) --target npu_thread_test npu_address_test
	NPU_DEVICE=embedded $(BUILD)/tests/bin/npu_thread_test --gtest_brief=1
	NPU_DEVICE=embedded $(BUILD)/tests/bin/npu_address_test --gtest_brief=1
