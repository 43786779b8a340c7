# SPDX-License-Identifier: MIT
"""Small files that ask for much memory or time."""

import numpy as np
from graphs import Graph, every, schema
from support.limits import refusal_in_a_gibibyte


def huge_input(graph):
    source = graph.port("float32", (1,))
    graph.main.tensors[0].shape = [1 << 20, 1 << 20]
    graph.add("RELU", [source], source)


def huge_weights(graph):
    source = graph.port("float32", (1,))
    graph.add("ADD", [source, graph.constant("float32", (1,))], source, "Add")
    graph.main.tensors[1].shape = [1 << 28]


def huge_constant(graph):
    graph.add(
        "FILL", [graph.integers([1 << 14, 1 << 14]), graph.constant("float32", ())], "float32"
    )


def doubling(graph):
    value = graph.constant("float32", (4,))
    for _ in range(40):
        value = graph.add("CONCATENATION", [value, value], value, "Concatenation")


def many_tables(graph):
    graph.add("RELU", [graph.port("int16", (4,))], "int16")
    graph.main.operators *= 1100


def endless_loop_with_long_names(graph):
    def body(value):
        result = graph.add("NEG", [value], value, shape=(1,))
        graph.main.tensors[result.index].name = "x" * 16000
        return [result]

    source = graph.port("float32", (1,))
    always = graph.subgraph([source], lambda _: [graph.constant("bool", (), True)])
    rounds = dict(condSubgraphIndex=always, bodySubgraphIndex=graph.subgraph([source], body))
    graph.add("WHILE", [source], source, "While", **rounds)


def many_sparse_tensors_of_one_buffer(graph):
    values = 2048
    first = graph.tensor("int64", (values * 200,), np.zeros(values, "int64"))
    tensor = graph.main.tensors[0]
    level = schema.DimensionMetadataT()
    level.format = schema.DimensionType.SPARSE_CSR
    level.arraySegmentsType = level.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    level.arraySegments = level.arrayIndices = schema.Int32VectorT()
    level.arraySegments.values = [0, 1]
    tensor.sparsity = schema.SparsityParametersT()
    tensor.sparsity.traversalOrder, tensor.sparsity.dimMetadata = [0], [level]
    tensor.name = None
    graph.main.tensors *= 360
    graph.add("CONCATENATION", [first], first, "Concatenation")
    graph.main.operators[0].inputs = list(range(360))


CASES = {
    huge_input: "past the limit of 2147483647 bytes",
    huge_weights: "needs 1073741824 bytes, but the file gives it 4",
    huge_constant: "constants computed from",
    doubling: "limit",
    many_tables: "constants grow to",
    endless_loop_with_long_names: "tables, scales and names",
    many_sparse_tensors_of_one_buffer: "constants computed from",
}


@every("build", CASES)
def test_is_refused_in_a_gibibyte(npu, tmp_path, build):
    graph = Graph()
    build(graph)
    assert CASES[build] in refusal_in_a_gibibyte(npu, tmp_path, graph.file())
