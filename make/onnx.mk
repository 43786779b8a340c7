# SPDX-License-Identifier: MIT

.PHONY: operator-page test-hub

# Writes docs/operators.md.
operator-page: everything
	@cmake --build $(BUILD) --target operator_page

# Downloads two models from Hugging Face, and runs them and docs/quantizing.md's steps.
test-hub: all
	@scripts/install-packages test
	@NPU_BUILD=$(BUILD) NPU_PYTHON_ENVIRONMENT=hub scripts/pytest \
	  tests/userspace/compiler/onnx/hub_models.py
