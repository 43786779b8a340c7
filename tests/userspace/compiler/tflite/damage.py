# SPDX-License-Identifier: MIT
"""Whatever numbers a file holds, libnpu refuses it or runs it, and never crashes."""

import numpy as np
from support import libnpu

WILD = [0, 1, -1, 2, 7, -9, 300, 2**31 - 1, -(2**31)]
WILD_SCALES = [0, -1, 1e-38, 1e-9, 1e9, 3e38, np.inf, np.nan]
# A damaged model may be valid and huge; those are only loaded.
MOST_ELEMENTS = 1 << 20


def places(graph):
    """Each field that can be damaged: its owner, its name, and the values to try in it."""
    indices = list(range(-1, len(graph.main.tensors)))
    for tensor in graph.main.tensors:
        yield tensor, "shape", WILD
        yield tensor, "type", list(range(11))
        if tensor.quantization:
            yield tensor.quantization, "scale", WILD_SCALES
            yield tensor.quantization, "zeroPoint", WILD
        if tensor.buffer:
            yield graph.model.buffers[tensor.buffer], "data", [0, 1, 127, 128, 255]
    for node in graph.main.operators:
        yield node, "inputs", indices
        for name in vars(node.builtinOptions) if node.builtinOptions else []:
            yield node.builtinOptions, name, WILD


def damaged(graph, original, value):
    if np.ndim(original) == 0:
        return value
    items = np.asarray(original).tolist()
    position = graph.between(0, len(items))
    # One item is replaced, removed or added.
    items[position : position + 1] = graph.pick([value], [value], [value], [])
    return items


def survive_wild_values(graph, count):
    choices = list(places(graph))
    for _ in range(count):
        owner, name, values = graph.pick(*choices)
        original = getattr(owner, name)
        setattr(owner, name, damaged(graph, original, graph.pick(*values)))
        try:
            file = graph.file()
        except TypeError:  # the value does not fit the field
            continue
        finally:
            setattr(owner, name, original)
        load_and_run(file)


def load_and_run(file):
    try:
        model = libnpu.Model(file)
        shapes = [libnpu.shape_of(port) for port in model.inputs + model.outputs]
        if max(np.prod(shape, dtype=float) for shape in shapes) < MOST_ELEMENTS:
            model.run([[libnpu.filled_with_noise(port) for port in model.inputs]])
    except libnpu.Error as error:
        assert "internal error" not in str(error)
