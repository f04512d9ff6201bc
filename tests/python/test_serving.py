"""Life in a server: event loops, exit, the machine's cores, and memory."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import redpoll
from onnx_helpers import load, parse
from test_stopping import COUNT, FOREVER

WIDENING = "g (float[n, 8] x, float[8, h] a, float[h, 8] b) => (float[n, 8] y) { t = MatMul(x, a) y = MatMul(t, b) }"


def python(program, model):
    """Runs the program in a process of its own, with the model's bytes in `source`."""
    start = "import os, sys, threading, time, numpy as np, redpoll\nsource = sys.stdin.buffer.read()\nif True:"
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", start + program]
    result = subprocess.run(command, input=model.SerializeToString(), env=environment, capture_output=True, timeout=600)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout.decode()


def test_an_awaited_run_leaves_the_loop_free_and_ends_with_its_task():
    model = load(COUNT)

    async def serve():
        # With one thread, nothing else runs until the endless run has really stopped.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        endless, queued = (asyncio.create_task(model.run_async(FOREVER)) for _ in range(2))
        await asyncio.sleep(0.05)
        for task in queued, endless:
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(model.run_async(FOREVER), 0.01)
        with pytest.raises(redpoll.LimitError, match="timeout"):
            await model.run_async(FOREVER, timeout=0.01)
        with pytest.raises(redpoll.InputError):
            await model.run_async({})
        return await model.run_async(3)

    assert asyncio.run(serve())["total"] == 3


@pytest.mark.parametrize(
    "work",
    [
        "model.run(1)",
        "model.run(2**62)",
        "redpoll.load(source)",
        "model.run(np.array(1, '>i8'))",
    ],
)
def test_python_exits_while_threads_work(work):
    program = f"""
        model = redpoll.load(source)
        def serve():
            while True:
                {work}
        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.1)"""
    python(program, parse(COUNT))


def test_python_exits_while_a_thread_is_in_a_custom_operator():
    program = """
        def kernel(inputs, attributes):
            time.sleep(0.001)
            return [inputs[0]]
        model = redpoll.load(source, operators={"acme.Nap": redpoll.Operator(lambda inputs, _: inputs, kernel)})
        def serve():
            while True:
                model.run([1])
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)
        sys.slow = Slow()
        threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.1)"""
    python(program, parse("g (float[1] x) => (float[1] y) { y = acme.Nap(x) }"))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one core")
@pytest.mark.parametrize(
    "caller", ["thread = threading.Thread(target=pinned); thread.start(); thread.join()", "pinned()"]
)
def test_a_pinned_first_caller_leaves_the_others_their_cores(caller):
    program = f"""
        cores, model = os.sched_getaffinity(0), redpoll.load(source, threads=2)
        feeds = {{"x": np.ones((999, 8), "f"), "a": np.ones((8, 999), "f"), "b": np.ones((999, 8), "f")}}
        def pinned():
            os.sched_setaffinity(0, [min(cores)])
            model.run(feeds)
        {caller}
        os.sched_setaffinity(0, cores)
        time.sleep(0.2)
        model.run(feeds)
        print([os.sched_getaffinity(int(task)) == cores for task in os.listdir("/proc/self/task")])"""
    assert python(program, parse(WIDENING)) == "[True, True]\n"


def widening_feeds(mebibytes):
    return {"x": np.ones((mebibytes * 128, 8), "f"), "a": np.ones((8, 2048), "f"), "b": np.ones((2048, 8), "f")}


def test_what_earlier_runs_held_does_not_count_against_the_limit():
    model, together = redpoll.load(parse(WIDENING).SerializeToString(), 1, memory_limit=48 << 20), threading.Barrier(4)

    def serve(_):
        together.wait()
        model.run(widening_feeds(10))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(20)))
    assert model.run(widening_feeds(45))["y"][-1, 0] == 8 * 2048
    with pytest.raises(redpoll.LimitError, match="memory limit"):
        model.run(widening_feeds(50))


@pytest.mark.parametrize("mebibytes", [30, 100])
def test_memory_goes_back_to_the_system_after_one_large_input(mebibytes):
    program = f"""
        model, weights = redpoll.load(source), {{"a": np.ones((8, 2048), "f"), "b": np.ones((2048, 8), "f")}}
        np.ones(31 << 20, "b")  # From now on, glibc keeps freed blocks of that size.
        for rows in 128, {mebibytes} * 128:
            model.run({{"x": np.ones((rows, 8), "f"), **weights}})
            print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20)"""
    before, after = map(int, python(program, parse(WIDENING)).split())
    assert after - before < 10
