# SPDX-License-Identifier: MIT
# Guests. VM_FLAGS goes to npu-vm, as in: make vm VM_FLAGS='--kernel debug'

.PHONY: vm guest-kernels

vm: all
	@scripts/install-packages guest
	@$(BUILD)/bin/npu-vm $(VM_FLAGS)

# Fills the cache with both kernels and their modules, which npu-vm otherwise does on first use.
guest-kernels:
	@scripts/install-packages build guest
	@for name in stock debug; do \
	  kernel=$$(scripts/kernel $$name) && scripts/kernel module "$$kernel" >/dev/null || exit; \
	done
