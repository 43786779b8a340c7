# SPDX-License-Identifier: MIT
"""Builds small .tflite models."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def serialize(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def options(kind, **fields):
    table = getattr(schema, f"{kind}OptionsT")(**fields)
    return getattr(schema.BuiltinOptions, f"{kind}Options"), table


class Builder:
    """Tensors are their indices. An array given as a node's input becomes a constant."""

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], operators=[])
        self.model = schema.ModelT(3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])

    def tensor(self, shape, dtype="float32", scale=None, **fields):
        """An extent of -1 is open."""
        tensor = schema.TensorT(
            name=f"t{len(self.graph.tensors)}",
            shape=[abs(extent) for extent in shape],
            shapeSignature=list(shape),
            type=getattr(schema.TensorType, dtype.upper()),
            **fields,
        )
        if scale:
            tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[0])
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *description, **fields):
        self.graph.inputs.append(self.tensor(*description, **fields))
        return self.graph.inputs[-1]

    def constant(self, array, shape=None, **fields):
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), "uint8")))
        buffer = len(self.model.buffers) - 1
        return self.tensor(shape or array.shape, array.dtype.name, buffer=buffer, **fields)

    def node(self, name, inputs, shape, dtype="float32", table=(0, None), scale=None, count=1):
        code = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(
            schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        )
        inputs = [self.constant(each) if hasattr(each, "dtype") else each for each in inputs]
        outputs = [self.tensor(shape, dtype, scale) for _ in range(count)]
        operator = schema.OperatorT(len(self.model.operatorCodes) - 1, inputs, outputs, *table)
        self.graph.operators.append(operator)
        return outputs[0]

    def end_graph(self, *outputs):
        self.graph.outputs = list(outputs)
        self.model.subgraphs.append(self.graph)
        self.graph = schema.SubGraphT(tensors=[], inputs=[], operators=[])

    def finish(self, *outputs):
        self.end_graph(*outputs)
        return serialize(self.model)
