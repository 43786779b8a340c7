# SPDX-License-Identifier: MIT
.PHONY: run

run: configure
	@cmake --build $(BUILD) --target npu-example-digits
	@$(BUILD)/bin/npu-example-digits examples/digits
