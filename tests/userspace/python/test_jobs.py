# SPDX-License-Identifier: MIT
"""Futures, asyncio, pipelines, profiles, threads and signals."""

import asyncio
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

import npu
import numpy as np
import pytest
import small_models
from numpy.testing import assert_array_equal

ITEMS = np.arange(40 * 24, dtype=np.float32).reshape(40, 2, 3, 4)
ONE = np.ones([1, 1, 1, 1], np.float32)


@pytest.fixture
def pipeline(doubling):
    """Over two devices."""
    return npu.Pipeline([doubling, npu.Session(doubling.model, "embedded")], depth=3)


def test_futures_carry_results_and_failures(doubling):
    futures = {doubling.submit(item): item for item in ITEMS}
    for future in as_completed(futures):
        assert_array_equal(future.result()[0], 2 * futures[future])
    doubling.device.inject("fault")
    assert doubling.submit(ITEMS[0]).exception().status == "device fault"


def test_asyncio_gathers_results(doubling):
    async def gather():
        return await asyncio.gather(*(doubling.run_async(x=item) for item in ITEMS))

    assert_array_equal(asyncio.run(gather()), 2 * ITEMS[:, None])


def test_cancelling_a_task_stops_its_job(slow_path):
    session, result = npu.load(slow_path, timeout=60), ONE.copy()

    async def give_up():
        await asyncio.wait_for(session.run_async(ONE, out=[result]), 0.05)

    with pytest.raises(TimeoutError):
        asyncio.run(give_up())
    # This job comes after the cancelled one, which has then ended.
    session.device.inject("fault")
    assert session.submit(ONE).exception()
    assert result == 1


def test_a_timeout_is_an_exception_and_the_next_job_is_exact(slow_path, doubling):
    with pytest.raises(npu.JobTimeoutError):
        npu.load(slow_path, timeout=0.001).run(ONE)
    doubling.device.inject("timeout")
    with pytest.raises(TimeoutError):
        doubling.run(ITEMS[0])
    assert_array_equal(doubling.run(ITEMS[1])[0], 2 * ITEMS[1])


def test_a_pipeline_is_bounded_and_keeps_order(pipeline):
    assert pipeline.try_get() is None
    assert [pipeline.put(item) for item in ITEMS[:3]] == [1, 2, 3]
    assert pipeline.try_put(ITEMS[3]) is None
    assert pipeline.drain() and pipeline.pending == 3
    pipeline.close()
    for number, item in enumerate(ITEMS[:3], 1):
        task, (output,) = pipeline.try_get()
        assert task == number
        assert_array_equal(output, 2 * item)
    assert pipeline.get() is None
    with pytest.raises(npu.InvalidArgumentError, match="closed"):
        pipeline.put(ITEMS[0])


def test_a_pipeline_uses_each_device_and_names_the_task_that_failed(doubling):
    other = npu.Session(doubling.model, "embedded")
    other.device.inject("fault")
    pipeline = npu.Pipeline([doubling, other])
    for item in ITEMS[:2]:
        pipeline.put(item)
    assert pipeline.get()[0] == 1
    with pytest.raises(npu.Error, match="task 2: .*fault"):
        pipeline.get()


def test_a_producer_and_a_consumer_share_a_pipeline(pipeline):
    def produce():
        for item in ITEMS:
            pipeline.put(item.copy())
        pipeline.close()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(produce)
        results = [outputs[0] for _, outputs in iter(pipeline.get, None)]
    assert_array_equal(results, 2 * ITEMS)


def test_map_keeps_order_and_takes_arrays_tuples_and_dicts(pipeline, pair):
    assert_array_equal(list(pipeline.map(item.copy() for item in ITEMS)), 2 * ITEMS[:, None])
    a, b = np.float32([[5, 7, 9], [1, 2, 3]])
    assert_array_equal(list(pair.map([(a, b), {"b": b, "a": a}])), [[a - b, a + b]] * 2)


def test_a_map_that_ends_early_leaves_nothing_behind(pipeline):
    for _ in pipeline.map(ITEMS):
        break
    with pytest.raises(npu.InvalidArgumentError, match="shape"):
        list(pipeline.map([ITEMS[0], ITEMS]))
    assert_array_equal(list(pipeline.map(ITEMS[5:7])), 2 * ITEMS[5:7, None])


def test_a_profile_has_a_row_for_each_operator(echo):
    profile = echo.profile(np.zeros([1, 17, 3, 5], np.int8))
    rows = profile["operators"]
    assert [row["type"] for row in rows] == [each["type"] for each in echo.model.operators]
    assert 0 < sum(row["ns"] for row in rows) <= profile["compute_ns"]
    assert profile["queue_ns"] >= 0 and profile["transfer_ns"] >= 0


def test_recurrent_state_lasts_until_it_is_reset(corpus):
    folder = corpus / "mnist_lstm_int8"
    session, values = npu.load(folder / "model.tflite"), np.load(folder / "input_0.npy")
    session.run(values)
    session.device.inject("reset")
    for status in ["cancelled", "state lost"]:
        with pytest.raises(npu.Error) as raised:
            session.run(values)
        assert raised.value.status == status
    session.reset_state()
    assert_array_equal(session.run(values)[0], np.load(folder / "expected_0.npy"))


def test_threads_share_a_session(doubling):
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(doubling.run, ITEMS)), 2 * ITEMS[:, None])


def test_waits_release_the_gil(python, tmp_path):
    program = """
        # From here, another thread runs only while this one has let go of the GIL.
        sys.setswitchinterval(1e3)
        session, x = npu.load(sys.argv[1]), np.ones([2, 3, 4], np.float32)
        job, (fence, signaller) = session.prepare(x), os.pipe()
        job.wait_for_fence(fence)
        threading.Thread(target=job.run).start()
        try:
            job.run()
            sys.exit("two threads ran one job")
        except npu.Error as error:
            assert error.status == "busy"
        results = []
        calls = [session.run, lambda x: session.prepare(x).run(), lambda x: next(session.map([x]))]
        threads = [threading.Thread(target=lambda f=f: results.extend(f(x))) for f in calls]
        for thread in threads:
            thread.start()
        assert not results
        os.write(signaller, b"!")
        for thread in threads:
            thread.join()
        assert np.array_equal(results, [2 * x] * 3)
    """
    python(program, small_models.doubling(tmp_path))


def test_the_interpreter_exits_quietly_beside_a_daemon_thread(python, tmp_path):
    program = """
        session, x = npu.load(sys.argv[1]), np.ones([2, 3, 4], np.float32)
        def spin():
            while True:
                session.run(x)
        threading.Thread(target=spin, daemon=True).start()
        session.submit(x)
        pipeline = npu.Pipeline([session])
        pipeline.put(x)
    """
    python(program, small_models.doubling(tmp_path))


def interrupt(wait):
    """Presses Ctrl-C, in effect, during the call."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            wait()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_ctrl_c_stops_a_long_run(slow_path):
    session, result = npu.load(slow_path, timeout=60), ONE.copy()
    interrupt(lambda: session.run(ONE, out=[result]))
    assert result == 1


def test_ctrl_c_interrupts_other_waits_and_the_session_carries_on(doubling, pipeline):
    job, ends = doubling.prepare(ITEMS[0]), os.pipe()
    job.wait_for_fence(ends[0])
    interrupt(job.run)
    os.write(ends[1], b"!")
    for end in ends:
        os.close(end)
    assert_array_equal(job.run()[0], 2 * ITEMS[0])
    interrupt(pipeline.get)
    for item in ITEMS[:3]:
        pipeline.put(item)
    interrupt(lambda: pipeline.put(ITEMS[3]))
    assert [pipeline.get()[0] for _ in range(pipeline.pending)] == [1, 2, 3]


def test_a_guest_runs_through_the_driver_and_copies_only_plain_memory(npu_vm, tmp_path):
    program = """if True:
        import npu, numpy as np
        session = npu.load("doubling.onnx")
        assert session.device.info()["transport"] == "pci"
        x = np.arange(24, dtype=np.float32).reshape(4, 3, 2).T
        assert np.array_equal(session.run(x)[0], 2 * x)
        pipeline = npu.Pipeline([session, npu.Session(session.model, "embedded")])
        assert np.array_equal(list(pipeline.map([x, -x, x])), [[2 * x], [-2 * x], [2 * x]])
        assert session.profile(x)["bytes_copied"] == 2 * x.nbytes
        buffer = npu.Buffer(session.device, 2 * x.nbytes)
        source, result = np.frombuffer(buffer, np.float32).reshape(2, *x.shape)
        source[...] = x
        assert session.profile(source, out=[result])["bytes_copied"] == 0
        assert np.array_equal(result, 2 * x)
    """
    small_models.doubling(tmp_path)
    npu_vm("--timeout", 600, "--", sys.executable, "-B", "-c", program, cwd=tmp_path)
