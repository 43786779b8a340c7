# SPDX-License-Identifier: MIT
# libnpu's own tests under the sanitizers, each in a build folder of its own.

.PHONY: test-sanitizers test-address test-thread

test-sanitizers: test-address test-thread

test-address: SANITIZERS = address,undefined
test-address: SANITIZED_TESTS = npu_conformance_test npu_runtime_test
test-thread: SANITIZERS = thread
test-thread: SANITIZED_TESTS = npu_conformance_test

test-address test-thread: test-%:
	@scripts/install-packages build test
	@cmake -S . -B $(BUILD)/sanitize-$* -G Ninja --log-level=WARNING -DNPU_TESTS=ON \
	  -DNPU_SANITIZE=$(SANITIZERS) $(CMAKE_FLAGS)
	@cmake --build $(BUILD)/sanitize-$* --target $(SANITIZED_TESTS)
	@for program in $(SANITIZED_TESTS); do \
	  NPU_DEVICE=embedded $(BUILD)/sanitize-$*/tests/bin/$$program --gtest_brief=1 || exit; \
	done
