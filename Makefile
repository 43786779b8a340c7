# SPDX-License-Identifier: MIT
# The front door. CMake builds user space and Kbuild the module; make/ holds a file per topic.

BUILD ?= build
CMAKE_FLAGS ?=
export BUILD
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:

.PHONY: all configure everything lint format clean

all: configure
	@cmake --build $(BUILD)

configure:
	@scripts/install-packages build
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(CMAKE_FLAGS)

# The programs, the tests and the benchmarks.
everything:
	@scripts/install-packages build test
	@cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DNPU_TESTS=ON $(CMAKE_FLAGS)
	@cmake --build $(BUILD)

lint: everything
	@scripts/install-packages lint
	scripts/lint

format:
	@scripts/install-packages test lint
	scripts/lint --fix

clean:
	rm -rf $(BUILD)

include $(wildcard make/*.mk)
