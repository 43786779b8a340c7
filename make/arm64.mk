# SPDX-License-Identifier: MIT
.PHONY: test-arm64

# Cross-compiles `npu`, and runs the models of $NPU_CORPUS on the NEON kernels under qemu-user.
test-arm64:
	@scripts/install-packages build test arm64
	@cmake -S . -B $(BUILD)/arm64 -G Ninja --log-level=WARNING \
	  --toolchain cmake/arm64-toolchain.cmake $(CMAKE_FLAGS)
	@cmake --build $(BUILD)/arm64 --target npu
	NPU_BUILD=$(BUILD)/arm64 NPU_EMULATOR=qemu-aarch64 NPU_REQUIRE_ALL=1 \
	  scripts/pytest tests/corpus -k "neon and not guest"
