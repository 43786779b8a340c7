# SPDX-License-Identifier: MIT
"""Random layers, scaled so that their results fill the output's range without passing it."""

import numpy as np
from graphs import SAME, VALID, Value


def weights_and_bias(graph, source, shape, axis, depth, bias_type="int64"):
    """Each output is a sum of `depth` products."""
    count = shape[axis]
    if source.dtype == "float32":
        data = graph.values("float32", shape) / (2 * np.sqrt(depth))
        return graph.constant("float32", shape, data), graph.constant("float32", [count])
    scale = graph.near(1 / (73 * np.sqrt(depth)))
    if source.dtype == "uint8":
        weights = graph.constant(Value("uint8", scale, graph.between(90, 170)), shape)
    else:
        if graph.pick(True, True, False):
            scale = scale * 2 ** graph.random.uniform(-2, 1, count)
        data = np.maximum(graph.values("int8", shape), -127)
        weights = graph.constant(Value("int8", scale, axis=axis), shape, data)
    step = np.float32(source.scale) * np.float32(scale)
    data = np.clip(graph.random.normal(0, 1, count) / step, -(2**29), 2**29)
    bias = Value(bias_type if source.dtype == "int16" else "int32", step)
    return weights, graph.constant(bias, [count], data)


def output_for(graph, source):
    """Now and then so fine that the multiplier passes 1/2, or 1."""
    return graph.encoding(source.dtype, graph.pick(6, 6, 6, 6, 6, 0.02))


def window(graph, image, dilates=True):
    """Options and the output's height and width, for a window that fits the image."""
    padding = graph.pick(SAME, SAME, VALID)
    if graph.coin():
        size, stride = graph.pick((1, 1), (3, 1), (3, 2), (5, 1), (5, 2), (2, 2))
        sizes, strides, dilations = [size] * 2, [stride] * 2, [1, 1]
    else:
        sizes = [graph.between(1, 5) for _ in range(2)]
        strides = [graph.between(1, 3) for _ in range(2)]
        dilations = [graph.pick(1, 1, 2, 3) if dilates else 1 for _ in range(2)]
    spans = (np.array(sizes) - 1) * dilations + 1
    if np.any(spans > image.shape[1:3]):
        padding = SAME
    starts = np.array(image.shape[1:3]) - (0 if padding == SAME else spans - 1)
    options = dict(padding=padding, strideH=strides[0], strideW=strides[1])
    if dilates:
        options.update(dilationHFactor=dilations[0], dilationWFactor=dilations[1])
    options.update(fusedActivationFunction=graph.activation())
    return sizes, options, [int(extent) for extent in -(-starts // strides)]


def image(graph, dtype, channels=None):
    shape = (graph.pick(1, 1, 2, 3), graph.between(1, 12), graph.between(1, 22))
    return graph.input(dtype, (*shape, channels or graph.channels()))


def convolution(graph, source, groups=1, channels=None):
    sizes, options, extents = window(graph, source)
    channels = channels or groups * (graph.channels() if groups == 1 else graph.between(1, 18))
    shape = (channels, *sizes, source.shape[3] // groups)
    bias_type = graph.pick("int32", "int64")
    operands = weights_and_bias(graph, source, shape, 0, np.prod(shape[1:]), bias_type)
    if source.dtype == "int16":
        options.update(quantizedBiasType=2 if bias_type == "int32" else graph.pick(0, 4))
    output = graph.encoding("int16", 6) if source.dtype == "int16" else output_for(graph, source)
    result = (source.shape[0], *extents, channels)
    return graph.add("CONV_2D", [source, *operands], output, "Conv2D", result, **options)


def depthwise(graph, source, multiplier=1):
    sizes, options, extents = window(graph, source)
    channels = source.shape[3] * multiplier
    operands = weights_and_bias(graph, source, (1, *sizes, channels), 3, np.prod(sizes))
    return graph.add(
        "DEPTHWISE_CONV_2D",
        [source, *operands],
        output_for(graph, source),
        "DepthwiseConv2D",
        (source.shape[0], *extents, channels),
        depthMultiplier=multiplier,
        **options,
    )


def pool(graph, source, name):
    sizes, options, extents = window(graph, source, dilates=False)
    options.update(filterHeight=sizes[0], filterWidth=sizes[1])
    result = (source.shape[0], *extents, source.shape[3])
    return graph.add(name, [source], source, "Pool2D", result, **options)
