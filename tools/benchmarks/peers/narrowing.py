# SPDX-License-Identifier: MIT
"""Holds the peers to the instruction set that NPU_ISA gives us."""

import ctypes
import os
from pathlib import Path

# With OpenVINO's name for each.
NARROW_ISAS = {"avx2": "AVX2", "avx-vnni": "AVX2_VNNI"}


def hold_peers_to(isa: str) -> bool:
    """For the peers that this process imports later. False if it holds only OpenVINO."""
    if isa not in NARROW_ISAS:
        return True
    os.environ["ONEDNN_MAX_CPU_ISA"] = NARROW_ISAS[isa]
    mask = ctypes.CDLL(str(Path(os.environ.get("BUILD", "build")) / "lib" / "libcpu-mask.so"))
    mask.hide_wide_vectors.restype = ctypes.c_bool
    return bool(mask.hide_wide_vectors(ctypes.c_bool(isa == "avx-vnni")))
