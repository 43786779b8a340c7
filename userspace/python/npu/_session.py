# SPDX-License-Identifier: MIT
"""Sessions and pipelines: what Python's own idioms add to the extension module."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from npu import _native
from npu._errors import Error

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

    Priority = Literal["low", "normal", "high"]
    Outputs = list[Any]


class Session(_native.Session):
    """A model on a device. Its jobs run one at a time, and threads may share it."""

    def __init__(
        self,
        model: _native.Model,
        device: _native.Device | str | PathLike[str] | None = None,
        *,
        threads: int = 0,
        priority: Priority = "normal",
        timeout: float | None = None,
    ) -> None:
        opened = device if isinstance(device, _native.Device) else _native.Device(device)
        super().__init__(model, opened, threads, priority, timeout)

    def input_info(self) -> dict[str, dict[str, Any]]:
        """Each input's shape, dtype, scale and zero_point, by name."""
        return self.model.input_info()

    def output_info(self) -> dict[str, dict[str, Any]]:
        """Each output's shape, dtype, scale and zero_point, by name."""
        return self.model.output_info()

    def submit(self, /, *inputs: Any, **named: Any) -> Future[Outputs]:
        """As run(), but returns at once. Leave the inputs unchanged until the future is done."""
        # Importing these takes longer than loading a small model.
        from concurrent.futures import Future, ThreadPoolExecutor

        job = self.prepare(*inputs, **named)
        future: Future[Outputs] = Future()
        future.add_done_callback(lambda _: job._abandon())
        runner: ThreadPoolExecutor = vars(self).setdefault("_runner", ThreadPoolExecutor(1, "npu"))
        runner.submit(_complete, job, future)
        return future

    async def run_async(self, /, *inputs: Any, **named: Any) -> Outputs:
        """As run(), for asyncio. Cancelling the task cancels the job."""
        import asyncio

        return await asyncio.wrap_future(self.submit(*inputs, **named))

    def map(self, items: Iterable[Any], **options: Any) -> Iterator[Outputs]:
        """The outputs for each item, in order. See Pipeline.map."""
        return Pipeline([self]).map(items, **options)

    def profile(self, /, *inputs: Any, **named: Any) -> dict[str, Any]:
        """Runs once, and gives the job's times and a row for each operator."""
        profile = self.prepare(*inputs, **named).profile()
        rows = zip(self.model.operators, profile.pop("operator_ns"), strict=True)
        return profile | {"operators": [row | {"ns": time} for row, time in rows]}


def _complete(job: _native.Job, future: Future[Outputs]) -> None:
    # The future counts as pending until the end, so that a running job can be cancelled.
    try:
        outputs = job.run()
    except Exception as error:
        if future.set_running_or_notify_cancel():
            future.set_exception(error)
    else:
        if future.set_running_or_notify_cancel():
            future.set_result(outputs)


class Pipeline(_native.Pipeline):
    """Keeps sessions of one model busy, and returns their results in order."""

    def put(self, /, *inputs: Any, **named: Any) -> int:
        """Starts a task, waiting for room, and returns its id. It takes run()'s arguments."""
        task = self._put(inputs, named, None)
        assert task is not None
        return task

    def try_put(self, /, *inputs: Any, **named: Any) -> int | None:
        """As put(), but gives None if the pipeline is full."""
        return self._put(inputs, named, 0)

    def try_get(self) -> tuple[int, Outputs] | None:
        """The oldest task's id and outputs, if it has ended."""
        return self.get(0)

    def map(self, items: Iterable[Any], **options: Any) -> Iterator[Outputs]:
        """The outputs for each item, in order. An item is an array, a tuple of them or a dict.

        Several items are in use at once, so each needs memory of its own.
        """
        if self.pending:
            raise ValueError("the pipeline has tasks of its own; get them before calling map()")
        if "out" in options:
            raise ValueError("map() makes each item's outputs; use put() to give your own")
        return self._map(items, options)

    def _map(self, items: Iterable[Any], options: dict[str, Any]) -> Iterator[Outputs]:
        try:
            for item in items:
                inputs = item if isinstance(item, tuple) else (item,)
                while self._put(inputs, options, 0) is None:
                    yield self._take()
            while self.pending:
                yield self._take()
        except (Exception, GeneratorExit):
            # What a failure or an early break leaves behind would come out of the next call.
            while self.pending:
                with suppress(Error):
                    self.get()
            raise

    def _take(self) -> Outputs:
        task = self.get()
        assert task is not None
        return task[1]


def load(
    source: str | PathLike[str] | bytes,
    device: _native.Device | str | PathLike[str] | None = None,
    *,
    threads: int = 0,
    priority: Priority = "normal",
    timeout: float | None = None,
    batch: int = 0,
    dimensions: Mapping[str, int] | None = None,
    outputs: Iterable[str] | None = None,
) -> Session:
    """Loads a .tflite, .onnx or .npu model, from a path or from its bytes, onto a device."""
    model = _native.Model(source, batch=batch, dimensions=dimensions)
    if outputs is not None:
        model = model.with_outputs(*([outputs] if isinstance(outputs, str) else outputs))
    return Session(model, device, threads=threads, priority=priority, timeout=timeout)
