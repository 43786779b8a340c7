# SPDX-License-Identifier: MIT
"""How time and memory grow with ten times the layers, weights, batch or clients."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import npu
import numpy as np
from models import forget_peak_memory, peak_mebibytes
from onnx import TensorProto, helper, numpy_helper

RUNS = 5


@dataclass
class Workload:
    """Clients that each load a chain of square matrix products, and run it a few times."""

    layers: int = 40
    width: int = 256
    batch: int = 64
    clients: int = 1

    def onnx(self) -> bytes:
        random = np.random.default_rng(0)
        nodes, weights = [], []
        for layer in range(self.layers):
            matrix = random.standard_normal((self.width, self.width), np.float32) / self.width**0.5
            weights.append(numpy_helper.from_array(matrix, f"w{layer}"))
            nodes.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"y{layer}"]))
            nodes.append(helper.make_node("Relu", [f"y{layer}"], [f"x{layer + 1}"]))
        first, last = (
            helper.make_tensor_value_info(f"x{end}", TensorProto.FLOAT, [self.batch, self.width])
            for end in (0, self.layers)
        )
        model = helper.make_model(helper.make_graph(nodes, "chain", [first], [last], weights))
        return bytes(model.SerializeToString())


BASE = Workload()
TENFOLD = {
    "Layers": Workload(layers=10 * BASE.layers),
    "Weights": Workload(width=round(10**0.5 * BASE.width)),
    "Batch": Workload(batch=10 * BASE.batch),
    "Clients": Workload(clients=10 * BASE.clients),
}


def time_workload(work: Workload) -> tuple[float, float]:
    """Milliseconds from the file's bytes to the last result, and the MiB that this adds."""
    source = work.onnx()
    inputs = np.ones((work.batch, work.width), np.float32)
    device = npu.Device("embedded")

    def serve(_: int) -> npu.Session:
        session = npu.Session(npu.Model(source), device, threads=1)
        for _ in range(RUNS):
            session.run(inputs)
        return session

    before = forget_peak_memory()
    start = time.perf_counter()
    with ThreadPoolExecutor(work.clients) as clients:
        list(clients.map(serve, range(work.clients)))
    return (time.perf_counter() - start) * 1e3, peak_mebibytes() - before
