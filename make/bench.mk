# SPDX-License-Identifier: MIT
# BENCH_FLAGS goes to tools/benchmarks/peers, as in: make bench BENCH_FLAGS='--threads 2 kws'

.PHONY: bench

bench: python
	@PYTHONPATH=$(BUILD)/python "$$(scripts/python-env bench)/bin/python" -B tools/benchmarks/peers \
		$(BENCH_FLAGS)
