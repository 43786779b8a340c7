# SPDX-License-Identifier: MIT
# docs/performance.md describes these. BENCH_FLAGS goes to tools/benchmarks/peers, as in:
#   make bench-peers BENCH_FLAGS='--threads 2 kws'

.PHONY: bench bench-peers bench-library

PEERS = PYTHONPATH=$(BUILD)/python "$$(scripts/python-env bench)/bin/python" -B tools/benchmarks/peers

bench: BENCH_FLAGS = --chart docs/speed.svg
bench: bench-peers bench-library bench-driver
	@$(PEERS) --only runs --threads 2
	@for isa in avx-vnni avx2; do \
	  if grep -qw "$$(echo $$isa | tr - _)" /proc/cpuinfo; then \
	    NPU_ISA=$$isa $(PEERS) --only runs || exit; \
	  fi; \
	done

bench-peers: everything python
	@$(PEERS) $(BENCH_FLAGS)

bench-library: everything
	@$(BUILD)/bin/npu bench --device embedded $(SMALL_MODEL)
	@$(BUILD)/bin/conversion-benchmark
