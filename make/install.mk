# SPDX-License-Identifier: MIT
# docs/installing.md describes these.

PREFIX ?= /usr/local

.PHONY: install

install: all
	@DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(PREFIX)"
