# SPDX-License-Identifier: MIT
# npu.ko. NPU_INJECT=y adds the injection of failures, and NPU_KUNIT=y the KUnit suites.

MODULE_DIR ?= $(BUILD)/module/$(if $(KDIR),custom,stock)

.PHONY: module lint-module load unload

module:
	@scripts/install-packages $(if $(KDIR),module,guest)
	@kernel/build-module "$(or $(KDIR),$$(scripts/kernel headers))" $(MODULE_DIR) \
		CONFIG_DRM_ACCEL_NPU_INJECT=$(NPU_INJECT) CONFIG_DRM_ACCEL_NPU_KUNIT_TEST=$(NPU_KUNIT)
	@echo "Built $(MODULE_DIR)/npu.ko"

lint: lint-module

lint-module:
	@scripts/install-packages guest lint
	kernel/lint-module

load:
	@kernel/load-module check
	@scripts/install-packages module
	@$(MAKE) configure
	@cmake --build $(BUILD) --target npu-device
	@kernel/load-module build
	@kernel/load-module load

unload:
	@kernel/load-module unload

# The ioctl tests on the newest kernel of Debian's backports.
.PHONY: test-newest-kernel
NEWEST_VM = $(BUILD)/bin/npu-vm --kernel $(BUILD)/newest/kernel \
	--module $(BUILD)/newest/module/npu.ko --timeout 900

test-newest-kernel: everything
	@scripts/install-packages guest roots
	kernel/build-for-newest $(BUILD)/newest
	for transport in pci local; do \
		$(NEWEST_VM) --transport $$transport -- \
			$(BUILD)/tests/bin/npu_ioctl_test --gtest_filter='-DebugKernel*' || exit; \
	done
