# SPDX-License-Identifier: MIT
"""The few calls of libnpu's C interface that the oracle tests need."""

import ctypes
import functools
import hashlib
import os
from ctypes import POINTER, byref, c_char_p, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from unittest import mock

import numpy as np

BUILD = Path(os.environ.get("NPU_BUILD", Path(__file__).parents[2] / "build"))
library = ctypes.CDLL(BUILD / "lib" / "libnpu.so")
library.npu_last_error.restype = c_char_p
library.npu_model_get_info.restype = c_void_p

ALLOW_UNRUNNABLE = 1
TYPE_NAMES = {0: "int", 1: "uint", 2: "float"}


class Error(Exception):
    pass


def call(name, *arguments):
    status = getattr(library, name)(*arguments)
    if status != 0:
        raise Error(library.npu_last_error().decode(errors="replace"))


def make(name, *arguments):
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Dimension = structure(name=c_char_p, value=c_int64)
Options = structure(
    size=c_uint32, flags=c_uint32, batch=c_int64, dimensions=POINTER(Dimension), count=c_size_t
)
Info = structure(
    size=c_uint32,
    inputs=c_uint32,
    outputs=c_uint32,
    tensors=c_uint32,
    operators=c_uint32,
    weight_bytes=c_uint64,
    macs=c_uint64,
    refusal=c_char_p,
)
Tensor = structure(
    size=c_uint32,
    code=ctypes.c_uint8,
    bits=ctypes.c_uint8,
    lanes=ctypes.c_uint16,
    rank=c_uint32,
    shape=c_int64 * 8,
    axes=c_char_p,
    name=c_char_p,
    scales=c_void_p,
    zero_points=c_void_p,
    scale_count=c_uint32,
    quantized_axis=ctypes.c_int32,
    id=c_uint32,
    constant=ctypes.c_bool,
    has_fix_point=ctypes.c_bool,
    fix_point=ctypes.c_int32,
    signature_name=c_char_p,
    dimension_names=c_char_p * 8,
)
Binding = structure(data=c_void_p, size=c_uint64, format=c_void_p, buffer=c_void_p, offset=c_uint64)


@functools.cache
def devices():
    """An embedded device for each instruction set that this CPU runs."""
    found = {}
    for isa in ["portable", "avx2", "avx-vnni", "avx512-vnni", "neon-dot"]:
        try:
            with mock.patch.dict(os.environ, NPU_ISA=isa):
                found[isa] = make("npu_device_open", b"embedded")
        except Error as error:
            assert isa != "portable" and "this CPU lacks" in str(error)
    return found


def bindings(arrays):
    return (Binding * len(arrays))(*[Binding(array.ctypes.data, array.nbytes) for array in arrays])


def keep_as_seed(file):
    """Leaves a small model in the folder that NPU_SEEDS names, for the fuzzers to start from."""
    if "NPU_SEEDS" in os.environ and len(file) <= 8192:
        folder = Path(os.environ["NPU_SEEDS"])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(file).hexdigest()).write_bytes(file)


class Model:
    def __init__(self, file, flags=0, batch=0, **dimensions):
        self.handle = None
        values = [Dimension(name.encode(), value) for name, value in dimensions.items()]
        options = Options(
            ctypes.sizeof(Options), flags, batch, (Dimension * len(values))(*values), len(values)
        )
        if isinstance(file, Path):
            self.handle = make("npu_model_load", bytes(file), byref(options))
        else:
            self.handle = make("npu_model_load_memory", file, c_size_t(len(file)), byref(options))
            keep_as_seed(file)
        self.info = Info.from_address(library.npu_model_get_info(self.handle))
        self.inputs = [self.port("npu_model_input", i) for i in range(self.info.inputs)]
        self.outputs = [self.port("npu_model_output", i) for i in range(self.info.outputs)]

    def __del__(self):
        library.npu_model_destroy(self.handle)

    def port(self, getter, index):
        return Tensor.from_address(make(getter, self.handle, c_size_t(index)).value)

    def run(self, jobs, isa="portable"):
        """The outputs for each list of inputs, all in one session. None resets its state."""
        session = make("npu_session_create", devices()[isa], self.handle, None)
        try:
            results = []
            for inputs in jobs:
                if inputs is None:
                    call("npu_session_reset_state", session)
                    continue
                outputs = [filled_with_noise(tensor) for tensor in self.outputs]
                call(
                    "npu_session_run",
                    session,
                    bindings(inputs),
                    c_size_t(len(inputs)),
                    bindings(outputs),
                    c_size_t(len(outputs)),
                )
                results.append(outputs)
            return results
        finally:
            library.npu_session_destroy(session)


def shape_of(tensor):
    return tuple(tensor.shape[: tensor.rank])


def filled_with_noise(tensor):
    name = f"{TYPE_NAMES[tensor.code]}{tensor.bits}" if tensor.code in TYPE_NAMES else "bool"
    array = np.empty(shape_of(tensor), name)
    ctypes.memset(array.ctypes.data, 0x5A, array.nbytes)
    return array
