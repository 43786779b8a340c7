# SPDX-License-Identifier: MIT
# docs/performance.md describes these. BENCH_FLAGS goes to tools/benchmarks/peers, as in:
#   make bench-peers BENCH_FLAGS='--threads 2 kws'

.PHONY: bench bench-peers bench-library bench-hub

PEERS = PYTHONPATH=$(BUILD)/python "$$(scripts/python-env bench)/bin/python" -B tools/benchmarks/peers

bench: BENCH_FLAGS = --chart docs
bench: bench-peers bench-library bench-driver bench-hub
	@$(PEERS) --only runs --threads 2 --rounds 5
	@grep -qw avx512_vnni /proc/cpuinfo && wider=yes; \
	for isa in avx-vnni avx2; do \
	  grep -qw "$$(echo $$isa | tr - _)" /proc/cpuinfo || continue; \
	  [ -z "$$wider" ] || NPU_ISA=$$isa $(PEERS) --only runs --rounds 5 || exit; \
	  wider=yes; \
	done

bench-peers: everything python
	@$(PEERS) $(BENCH_FLAGS)

bench-library: everything
	@$(BUILD)/bin/npu bench --device embedded $(SMALL_MODEL)
	@$(BUILD)/bin/conversion-benchmark

# Models from Hugging Face, which are not in the corpus.
bench-hub: everything python
	@corpus=$$(PYTHONPATH=tests "$$(scripts/python-env hub)/bin/python" -B \
	  tests/userspace/compiler/onnx/hub_corpus.py) && NPU_CORPUS=$$corpus $(PEERS) --only runs
