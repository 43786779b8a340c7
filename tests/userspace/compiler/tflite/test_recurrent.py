# SPDX-License-Identifier: MIT
import numpy as np
from graphs import Value, every, graphs

TANH = 4


def add_lstm(graph, quantized, coupled, peephole, projected, normalized):
    def tensor(dtype, shape, reach, make=graph.constant):
        if not quantized:
            return make("float32", shape, graph.values("float32", shape) * reach / 4)
        if dtype == "int32":
            return make(Value(dtype, 1.0), shape, graph.values(dtype, shape) * 8)
        return make(Value(dtype, graph.near(reach / np.iinfo(dtype).max)), shape)

    def gates(dtype, shape, reach, count=4, present=True):
        skipped = count if not present else int(coupled)
        return [None] * skipped + [tensor(dtype, shape, reach) for _ in range(skipped, count)]

    def variable(like, shape):
        value = graph.tensor(like if quantized else "float32", shape)
        graph.main.tensors[value.index].isVariable = True
        return value

    time_major, units = graph.coin(), graph.channels()
    batch, steps, depth = graph.between(1, 3), graph.between(1, 7), graph.channels()
    outputs = graph.between(1, units) if projected else units
    # With both, the integer reference strides through a time-major batch by the wrong length.
    time_major &= not (quantized and peephole and projected)
    state = Value("int8", graph.near(1 / 128, 1.3), graph.between(-20, 20))
    shape = (steps, batch, depth) if time_major else (batch, steps, depth)
    inputs = [
        graph.input(graph.encoding("int8" if quantized else "float32", 2), shape),
        *gates("int8", (units, depth), 2 / np.sqrt(depth)),
        *gates("int8", (units, outputs), 2 / np.sqrt(outputs)),
        *gates("int16", (units,), 0.5, 3, peephole),
        *gates("int32", (units,), 1),
        tensor("int8", (outputs, units), 2 / np.sqrt(units)) if projected else None,
        tensor("int32", (outputs,), 0.2) if projected and graph.coin() else None,
        variable(state, (batch, outputs)),
        variable(Value("int16", 2.0 ** graph.between(-15, -9)), (batch, units)),
        *gates("int16", (units,), 1, present=normalized),
    ]
    graph.add(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        inputs,
        state if quantized else "float32",
        "UnidirectionalSequenceLSTM",
        fusedActivationFunction=TANH if quantized else graph.pick(TANH, TANH, 3),
        cellClip=graph.pick(0, 0.7, 10),
        projClip=graph.pick(0, 0.4),
        timeMajor=time_major,
    )
    if quantized:
        sums = [Value("int16", graph.near(2**-12)) for _ in range(4)]
        hidden = Value("int8", graph.near(1 / 128), graph.between(-9, 9)) if projected else state
        graph.main.operators[-1].intermediates = [graph.tensor(v).index for v in [*sums, hidden]]


@every("quantized", [True, False])
@every("normalized", [False, True])
def test_lstm_carries_its_state_until_a_reset(quantized, normalized):
    for graph in graphs(25):
        add_lstm(graph, quantized, graph.coin(), graph.coin(), graph.coin(), normalized)
        first = graph.feeds
        second = [graph.values(first[0].dtype.name, first[0].shape)]
        graph.check([first, second, first, None, second])
