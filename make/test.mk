# SPDX-License-Identifier: MIT
# NPU_CORPUS names the folder of published models for the corpus tests, which otherwise skip.
# With NPU_REQUIRE_ALL=1 a skipped test fails. CTEST_FLAGS='-L host' leaves out the guests.

.PHONY: test

test: everything python guest-kernels fuzzers test-sanitizers
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error -j $$(nproc) $(CTEST_FLAGS)
