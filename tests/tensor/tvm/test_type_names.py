# SPDX-License-Identifier: MIT
"""Reads and prints data types beside apache-tvm-ffi, through libnpu's C functions."""

import ctypes
import itertools

import pytest
import tvm_ffi

FIXED = [
    "8_e3m4",
    "8_e4m3",
    "8_e4m3b11fnuz",
    "8_e4m3fn",
    "8_e4m3fnuz",
    "8_e5m2",
    "8_e5m2fnuz",
    "8_e8m0fnu",
    "6_e2m3fn",
    "6_e3m2fn",
    "4_e2m1fn",
]
KINDS = ["int", "uint", "float", "bfloat", "bool", "handle", "i", "u", "f", "bf", "fp", "Int", "x"]
BITS = ["", "0", "1", "4", "8", "08", "16", "32", "64", "255", "256", "-8", " 8"]
LANES = ["", "x1", "x2", "x32767", "x65536", "xvscalex4", "x0", "x", "x4x4", "_x2", "y"]
BASES = [kind + bits for kind in KINDS for bits in BITS]
BASES += [prefix + rest for prefix in ["float", "fp", "f"] for rest in FIXED]
NAMES = ["", "void", *(base + lanes for base, lanes in itertools.product(BASES, LANES))]


class DataType(ctypes.Structure):
    _fields_ = [("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_int16)]


@pytest.fixture(scope="module")
def library(npu):
    return ctypes.CDLL(npu.path.parent.parent / "lib" / "libnpu.so")


def our_type(library, name):
    parsed = DataType()
    if library.npu_dtype_parse(name.encode(), ctypes.byref(parsed)) != 0:
        return None
    return parsed.code, parsed.bits, parsed.lanes


def our_name(library, fields):
    name = ctypes.create_string_buffer(64)
    assert library.npu_dtype_name(DataType(*fields), name) == 0
    return name.value.decode()


def their_type(name):
    try:
        parsed = tvm_ffi.dtype(name)
    except ValueError:
        return None
    return parsed.type_code, parsed.bits, parsed.lanes


def test_names_are_read_and_refused_as_tvm_does(library):
    results = {name: (our_type(library, name), their_type(name)) for name in NAMES}
    assert {name: pair for name, pair in results.items() if pair[0] != pair[1]} == {}


def test_types_are_printed_as_tvm_does_and_read_back(library):
    types = {their_type(name) for name in NAMES} - {None}
    assert {code for code, _, _ in types} == set(range(18)) - {5}
    for fields in types:
        name = our_name(library, fields)
        assert our_type(library, name) == fields
        theirs = str(tvm_ffi.dtype.from_dlpack_data_type(fields))
        # TVM drops the bits and lanes of a handle, so that its name reads back as another type.
        if their_type(theirs) == fields:
            assert name == theirs
        else:
            assert theirs == "handle"
