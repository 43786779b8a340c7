# SPDX-License-Identifier: MIT
"""A quantised function is given every value that its type can hold."""

import numpy as np
from graphs import BYTES, NUMBERS, Value, every, graphs

FLOAT = ["float32"]
SIGNED = ["int8", "int16", "float32"]
TYPES = {
    "ABS": [*SIGNED, "int32"],
    "CEIL": FLOAT,
    "COS": FLOAT,
    "ELU": ["int8", "float32"],
    "EXP": SIGNED,
    "FLOOR": FLOAT,
    "GELU": [*BYTES, "float32"],
    "HARD_SWISH": [*BYTES, "float32"],
    "LEAKY_RELU": NUMBERS,
    "LOG": SIGNED,
    "LOGICAL_NOT": ["bool"],
    "LOGISTIC": NUMBERS,
    "NEG": ["float32", "int32", "int64"],
    "RELU": NUMBERS,
    "RELU6": NUMBERS,
    "RELU_0_TO_1": [*BYTES, "float32"],
    "RELU_N1_TO_1": [*BYTES, "float32"],
    "ROUND": FLOAT,
    "RSQRT": SIGNED,
    "SIGN": ["float32", "int32"],
    "SIN": FLOAT,
    "SQRT": FLOAT,
    "SQUARE": FLOAT,
    "TANH": NUMBERS,
}


def output_of(graph, name, dtype):
    if dtype == "int16" and name in ("LOGISTIC", "TANH"):
        return Value(dtype, 1 / 32768)
    if dtype in BYTES and name == "LOGISTIC":
        return Value(dtype, 1 / 256, np.iinfo(dtype).min)
    return graph.encoding(dtype, graph.near(4))


@every("name, dtype", [(name, dtype) for name in TYPES for dtype in TYPES[name]])
def test_function_of_one_value(name, dtype):
    for graph in graphs(20 if dtype in BYTES else 6):
        encoding = graph.encoding(dtype, 3 if name == "EXP" else graph.near(4, 8))
        if dtype == "int16" and name != "EXP" and graph.coin():
            encoding.scale = 2.0 ** graph.between(-13, -10)
        if encoding.scale is None:
            data = graph.values(dtype, graph.shape(0, 4))
            if name in ("LOG", "RSQRT", "SQRT"):
                data = np.abs(data) + 0.01
            elif name == "ROUND":
                data = np.round(data * 4) / 4
        else:
            data = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).reshape(1, 2, -1, 16)
            if name == "RSQRT":
                data = np.maximum(data, encoding.zero)
        options = {
            "GELU": dict(options="Gelu", approximate=graph.coin()),
            "LEAKY_RELU": dict(options="LeakyRelu", alpha=graph.pick(0.1, graph.near(1), -0.3)),
        }.get(name, {})
        source = graph.input(encoding, np.shape(data), data)
        graph.add(name, [source], output_of(graph, name, dtype), **options)
        graph.check()
