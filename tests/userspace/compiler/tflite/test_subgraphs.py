# SPDX-License-Identifier: MIT
import pytest
from graphs import Graph, graphs, schema
from support import libnpu


def add_loop(graph, rounds, stride=1, function="TANH"):
    """A recurrent layer as Keras writes one: a counter, a state and the whole sequence."""
    sequence, state = graph.port("float32", (6, 1, 5)), graph.port("float32", (1, 5))
    values = [graph.integers(0), rounds, state, sequence]

    def condition(step, rounds, *_):
        return [graph.add("LESS", [step, rounds], "bool")]

    def body(step, rounds, state, sequence):
        row = graph.add("GATHER", [sequence, step], state, "Gather", shape=state.shape)
        weights = graph.constant("float32", (5, 5), graph.values("float32", (5, 5)) / 8)
        state = graph.add(
            "FULLY_CONNECTED", [state, weights, None], state, "FullyConnected", shape=state.shape
        )
        state = graph.add("ADD", [state, row], state, "Add", shape=state.shape)
        step = graph.add("ADD", [step, graph.integers(stride)], step, "Add")
        return [step, rounds, graph.add(function, [state], state, shape=state.shape), sequence]

    indices = [graph.subgraph(values, each) for each in (condition, body)]
    results = graph.add(
        "WHILE", values, values, "While", condSubgraphIndex=indices[0], bodySubgraphIndex=indices[1]
    )
    graph.main.outputs = [results[2].index]


def refusal(graph):
    with pytest.raises(libnpu.Error) as raised:
        libnpu.Model(graph.file())
    return str(raised.value)


def test_loop_is_unrolled():
    for graph in graphs(8):
        add_loop(graph, graph.integers(graph.between(0, 6)))
        graph.check()


def test_loop_that_cannot_be_unrolled_is_refused():
    counted, endless, unknown = Graph(), Graph(), Graph()
    add_loop(counted, counted.port("int32", ()))
    assert "(WHILE): the number of rounds must be constant" in refusal(counted)
    add_loop(endless, endless.integers(1), stride=0)
    assert "loops have more than" in refusal(endless)
    add_loop(unknown, unknown.integers(1), function="REAL")
    assert "in graph 2, REAL: this operator is not supported" in refusal(unknown)


def add_composite(graph, source, decomposition):
    result = graph.add("STABLEHLO_COMPOSITE", [source], source, shape=source.shape)
    node = graph.main.operators[-1]
    node.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    node.builtinOptions2 = options = schema.StableHLOCompositeOptionsT()
    options.name, options.compositeAttributes = "layer", [0]
    options.decompositionSubgraphIndex = decomposition
    return result


def test_composite_runs_its_decomposition():
    graph = Graph()
    source = graph.input("float32", (3, 20))
    index = graph.subgraph([source], lambda x: [graph.add("TANH", [x], x, shape=x.shape)])
    add_composite(graph, add_composite(graph, source, index), index)
    graph.check()


def test_graph_that_runs_itself_is_refused():
    graph = Graph()
    add_composite(graph, graph.port("float32", (2,)), 0)
    assert "nested more than 16 deep" in refusal(graph)
