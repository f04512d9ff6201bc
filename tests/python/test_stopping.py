"""Timeouts and Ctrl-C. A run that could not be stopped would hang, or end with no error."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import redpoll
from onnx_helpers import load, noise, one_node, parse

COUNT = """g (int64 trips) => (float total) {
    zero = Constant<value_float = 0.0>()
    total = Loop<body = b (int64 i, bool go, float sum) => (bool more, float next) {
        one = Constant<value_float = 1.0>() more = Identity(go) next = Add(sum, one) }>(trips, , zero) }"""
FOREVER = 2**62


def test_a_timeout_stops_a_loop_and_leaves_the_model_working():
    model = load(COUNT)
    with pytest.raises(redpoll.LimitError, match=r"Loop node.*timeout of 0.02 s"):
        model.run(FOREVER, timeout=0.02)
    for timeout in None, 600, np.float32(600), float("inf"):
        assert model.run(3, timeout=timeout)["total"] == 3


def test_a_timeout_stops_a_loop_with_no_steps():
    model = load("""g (float x) => (float y) {
        y = Loop<body = b (int64 i, bool go, float v) => (bool go, float v) {}>("", "", x) }""")
    with pytest.raises(redpoll.LimitError, match="timeout"):
        model.run(1.0, timeout=0.02)


def test_timeouts_that_leave_no_time_or_are_no_number():
    model = load(COUNT)
    for timeout in 0, -1.5:
        with pytest.raises(redpoll.LimitError, match="timeout"):
            model.run(1, timeout=timeout)
    with pytest.raises(redpoll.InputError, match="not a number"):
        model.run(1, timeout=float("nan"))


def test_a_timeout_stops_only_its_own_run():
    model = load(COUNT)
    with ThreadPoolExecutor(2) as pool:
        stopped, finished = pool.submit(model.run, FOREVER, 0.01), pool.submit(model.run, 50_000)
        assert isinstance(stopped.exception(), redpoll.LimitError)
        assert finished.result()["total"] == 50_000


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def apart(count):
    corners = np.arange(count, dtype=np.float32)[None, :, None] * 2
    return corners + np.float32([0, 0, 1, 1])


# Each takes from a second to hours.
LONG_OPERATORS = {
    "product": lambda: one_node("MatMul", [ones(4096, 4096), ones(4096, 4096)]),
    "product of doubles": lambda: one_node("MatMul", [ones(3000, 3000, dtype=np.float64)] * 2),
    "convolution": lambda: one_node("Conv", [ones(1, 8, 512, 512), ones(8, 8, 128, 128)]),
    "pooling": lambda: one_node("MaxPool", [ones(1, 1, 1024, 1024)], kernel_shape=[512, 512]),
    "pooling of bytes": lambda: one_node("MaxPool", [ones(1, 1, 1024, 1024, dtype=np.uint8)], kernel_shape=[512, 512]),
    "window of padding": lambda: one_node("MaxPool", [ones(1, 1, 1, 1, 1)], kernel_shape=[9999] * 3, pads=[4999] * 6),
    "recurrence": lambda: one_node("RNN", [ones(200_000, 1, 1), ones(1, 128, 1), ones(1, 128, 128)], hidden_size=128),
    "determinant": lambda: one_node("Det", [np.eye(2000, dtype=np.float32)]),
    "suppression": lambda: one_node("NonMaxSuppression", [apart(200_000), ones(1, 1, 200_000), np.array([2**40])]),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", LONG_OPERATORS)
def test_a_timeout_stops_a_long_operator(name, threads):
    model, feeds = LONG_OPERATORS[name]()
    with pytest.raises(redpoll.LimitError, match="timeout"):
        redpoll.load(model.SerializeToString(), threads).run(feeds, timeout=0.02)


def test_a_stopped_product_leaves_the_threads_and_the_weights_right():
    weights = noise(1024, 1024)
    model = load("g (float[n, 1024] x) => (float[n, 1024] y) { y = MatMul(x, w) }", w=weights)
    with pytest.raises(redpoll.LimitError, match="timeout"):
        model.run(np.zeros((40_000, 1024), np.float32), timeout=0.001)
    assert np.array_equal(model.run(np.eye(64, 1024, dtype=np.float32))["y"], weights[:64])


def test_ctrl_c_stops_a_run():
    program = f"""
import os, signal, sys, threading, redpoll
signal.signal(signal.SIGINT, signal.default_int_handler)
model = redpoll.load(sys.stdin.buffer.read())
try:
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    model.run({FOREVER})
except KeyboardInterrupt:
    print(model.run(3)["total"])"""
    data = parse(COUNT).SerializeToString()
    assert subprocess.check_output([sys.executable, "-c", program], input=data, timeout=600) == b"3.0\n"


def test_signal_handlers_run_during_a_run_and_may_use_the_model():
    model, totals = load(COUNT), []

    def handle(*_):
        totals.append(model.run(2)["total"])
        if len(totals) == 2:
            raise EOFError
        send()

    def send():
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGUSR1]).start()

    before = signal.signal(signal.SIGUSR1, handle)
    try:
        with pytest.raises(EOFError):
            send()
            model.run(FOREVER, timeout=600)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert totals == [2, 2]
