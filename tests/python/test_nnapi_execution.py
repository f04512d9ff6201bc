"""The ways to run a compilation, and its memory."""

import ctypes as c
import mmap
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nnapi_helpers import NN, Model, answer, attempt, call, counted, doubler, execution_of, run, tensor
from numpy import float32
from onnx_helpers import noise

NOT_MEASURED = 2**64 - 1


def start_after(execution, *events):
    return answer(
        "Execution_startComputeWithDependencies", execution, (c.c_void_p * len(events))(*events), len(events), 0
    )


def test_the_device():
    device, supported = answer("_getDevice", 0), np.array([False])
    assert answer("_getDeviceCount", kind=c.c_uint32) == 1
    assert answer("Device_getName", device, kind=c.c_char_p) == b"redpoll"
    assert answer("Device_getType", device, kind=c.c_int32) == NN.DEVICE_CPU
    assert answer("Device_getFeatureLevel", device, kind=c.c_int64) == attempt("_getRuntimeFeatureLevel") == 1000007
    call("Model_getSupportedOperationsForDevices", doubler(1).handle, c.byref(device), 1, supported)
    assert supported.all()


@pytest.mark.parametrize("mode", ["synchronous", "asynchronous", "burst", "fenced"])
def test_a_reusable_execution_reads_its_buffers_anew(mode):
    compilation, x, y = doubler(3).compile(), np.zeros(3, float32), np.zeros(3, float32)
    execution, burst = execution_of(compilation, [x], [y]), answer("Burst_create", compilation)
    call("Execution_setReusable", execution, True)
    for seed in range(3):
        x[:] = noise(3, seed=seed)
        if mode == "synchronous":
            call("Execution_compute", execution)
        elif mode == "burst":
            call("Execution_burstCompute", execution, burst)
        else:
            event = start_after(execution) if mode == "fenced" else answer("Execution_startCompute", execution)
            call("Event_wait", event)
            attempt("Event_free", event)
        assert np.array_equal(y, 2 * x)


def test_many_executions_of_many_sizes_at_once():
    compilation = doubler(0, 0).compile()

    def is_right(number):
        x = noise(1 + number % 7, 500, seed=number)
        y, execution = np.zeros_like(x), answer("Execution_create", compilation)
        call("Execution_setInput", execution, 0, tensor(*x.shape), x, x.nbytes)
        call("Execution_setOutput", execution, 0, None, y, y.nbytes)
        event = answer("Execution_startCompute", execution)
        attempt("Execution_free", execution)
        attempt("Event_free", event)
        return np.array_equal(y, 2 * x)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(200)))


def test_executions_wait_for_fences_and_for_each_other():
    compilation, (reading, writing) = doubler(1).compile(), os.pipe()
    x, y, z = float32([0]), float32([0]), float32([0])
    fence = answer("Event_createFromSyncFenceFd", reading)
    os.close(reading)
    os.close(answer("Event_getSyncFenceFd", fence, kind=c.c_int))
    waiting = execution_of(compilation, [x], [y])
    call("Execution_setReusable", waiting, True)
    first = start_after(waiting, fence)
    second = start_after(execution_of(compilation, [y], [z]), first)
    attempt("Event_free", fence)
    assert attempt("Execution_compute", waiting) == NN.BAD_STATE
    assert attempt("Event_getSyncFenceFd", first, c.byref(c.c_int())) == NN.BAD_DATA
    x[0] = 3
    os.write(writing, b".")
    call("Event_wait", second)
    os.close(writing)
    assert z == 12


def test_a_failed_dependency_fails_the_execution():
    compilation, x, y = doubler(1).compile(), float32([1]), float32([0])
    late = execution_of(compilation, [x], [y])
    call("Execution_setTimeout", late, 1)
    first = answer("Execution_startCompute", late)
    assert attempt("Event_wait", start_after(execution_of(compilation, [x], [y]), first)) == NN.OP_FAILED
    assert attempt("Event_wait", first) == NN.MISSED_DEADLINE_TRANSIENT
    assert y == 0


def test_a_buffer_that_is_too_short_still_tells_the_shape():
    model = Model()
    x = model.add(tensor(2, 3))
    model.finish([x], [model.op("NEG", [x], tensor()), model.op("ABS", [x], tensor())])
    x, short, roomy, shape = noise(2, 3), np.zeros(6, float32), np.zeros(7, float32), np.zeros(2, np.uint32)
    execution = execution_of(model.compile(), [x], [short[:5], roomy])
    assert (
        attempt("Execution_startComputeWithDependencies", execution, None, 0, 0, c.byref(c.c_void_p())) == NN.BAD_DATA
    )
    assert attempt("Execution_compute", execution) == NN.OUTPUT_INSUFFICIENT_SIZE
    assert attempt("Execution_getOutputOperandDimensions", execution, 0, shape) == NN.OUTPUT_INSUFFICIENT_SIZE
    assert answer("Execution_getOutputOperandRank", execution, 1, kind=c.c_uint32) == 2
    assert shape.tolist() == [2, 3] and not short.any()


def test_buffers_may_be_padded_unaligned_and_the_same():
    execution = answer("Execution_create", doubler(3).compile())
    call("Execution_enableInputAndOutputPadding", execution, True)
    buffer = np.zeros(17, np.uint8)[1:].view(float32)
    buffer[:] = [1, 2, 3, 4]
    call("Execution_setInput", execution, 0, None, buffer, 16)
    call("Execution_setOutput", execution, 0, None, buffer, 16)
    call("Execution_compute", execution)
    assert buffer.tolist() == [2, 4, 6, 4]


def test_inputs_that_are_left_out_or_are_scalars():
    model = Model()
    inputs = [model.add(item) for item in (tensor(2, 2), tensor(2, dtype="int32"), tensor(dtype=NN.INT32))]
    turned = model.op("TRANSPOSE", inputs[:2], tensor())
    compilation = model.finish(inputs, [model.op("ADD", [turned, turned, inputs[2]], tensor())]).compile()
    x = noise(2, 2)
    assert np.array_equal(run(compilation, [x, None, np.int32([0])], x)[0], 2 * x.T)
    assert np.array_equal(run(compilation, [x, np.int32([0, 1]), np.int32([1])], x)[0], np.maximum(2 * x, 0))
    arguments = [None, None, np.int32([0])]
    assert attempt("Execution_compute", execution_of(compilation, arguments, [x])) == NN.BAD_DATA


@pytest.mark.parametrize("measures", [False, True])
def test_durations(measures):
    x, y = float32([1]), float32([0])
    execution = execution_of(doubler(1).compile(), [x], [y])
    call("Execution_setMeasureTiming", execution, measures)
    call("Execution_compute", execution)
    hardware, driver = (answer("Execution_getDuration", execution, code, kind=c.c_uint64) for code in (0, 1))
    assert 0 < hardware <= driver < NOT_MEASURED if measures else hardware == driver == NOT_MEASURED


@pytest.mark.parametrize("setter", ["Execution_setLoopTimeout", "Execution_setTimeout"])
def test_an_endless_loop_times_out(setter):
    condition, model = Model(), Model()
    x = condition.add(tensor(1))
    condition.finish([x], [condition.op("LESS", [x, float32([100])], tensor(1, dtype="bool"))])
    x = model.add(tensor(1))
    compilation = model.finish([x], [model.op("WHILE", [condition, doubler(1), x], tensor(1))]).compile()
    zero, y = float32([0]), float32([0])
    execution = execution_of(compilation, [zero], [y])
    call(setter, execution, 10**7)
    assert attempt("Execution_compute", execution) == NN.MISSED_DEADLINE_TRANSIENT
    assert run(compilation, [float32([3])], y) == [192]


@pytest.fixture
def file(tmp_path):
    with (tmp_path / "memory").open("w+b", buffering=0) as opened:
        opened.write(np.arange(8, dtype=float32).tobytes())
        yield opened


def mapped(file, size, offset, protect=mmap.PROT_READ | mmap.PROT_WRITE):
    return answer("Memory_createFromFd", size, protect, file.fileno(), offset)


def test_constants_inputs_and_outputs_in_a_file(file):
    memory, model = mapped(file, 28, 4), Model()
    x, constant = model.add(tensor(2)), model.add(tensor(2))
    call("Model_setOperandValueFromMemory", model.handle, constant.index, memory, 0, 8)
    model.finish([x], [model.op("MUL", [x, constant, 0], tensor(2))])
    execution = answer("Execution_create", model.compile())
    assert attempt("Execution_setInputFromMemory", execution, 0, None, memory, 24, 8) == NN.BAD_DATA
    assert (
        attempt("Execution_setOutputFromMemory", execution, 0, None, mapped(file, 8, 0, mmap.PROT_READ), 0, 8)
        == NN.BAD_DATA
    )
    call("Execution_setInputFromMemory", execution, 0, None, memory, 8, 8)
    call("Execution_setOutputFromMemory", execution, 0, None, memory, 20, 8)
    attempt("Memory_free", memory)
    call("Execution_compute", execution)
    assert np.fromfile(file.name, float32).tolist() == [0, 1, 2, 3, 4, 5, 3, 8]


def test_memory_that_cannot_be_had(file):
    result = c.byref(c.c_void_p())
    assert attempt("Memory_createFromFd", 33, mmap.PROT_READ, file.fileno(), 0, result) == NN.BAD_DATA
    assert attempt("Memory_createFromFd", 8, mmap.PROT_READ, -1, 0, result) == NN.BAD_DATA
    assert attempt("Memory_createFromAHardwareBuffer", b"buffer", result) == NN.UNMAPPABLE


def test_memory_from_a_description_links_two_executions(file):
    first, second, desc = doubler(0).compile(), doubler(0).compile(), answer("MemoryDesc_create")
    assert attempt("MemoryDesc_finish", desc) == NN.BAD_DATA
    call("MemoryDesc_setDimensions", desc, *counted([2]))
    call("MemoryDesc_addOutputRole", desc, first, 0, 1.0)
    call("MemoryDesc_addInputRole", desc, second, 0, 0.5)
    for compilation, frequency in [(second, 1.0), (first, 0.0), (doubler(3).compile(), 1.0)]:
        assert attempt("MemoryDesc_addInputRole", desc, compilation, 0, frequency) == NN.BAD_DATA
    assert attempt("Memory_createFromDesc", desc, c.byref(c.c_void_p())) == NN.BAD_STATE
    call("MemoryDesc_finish", desc)
    link, x, y = answer("Memory_createFromDesc", desc), float32([1, 2]), float32([0, 0])

    consumer, producer = execution_of(second, [], [y]), answer("Execution_create", first)
    call("Execution_setReusable", consumer, True)
    assert attempt("Execution_setInputFromMemory", producer, 0, None, link, 0, 0) == NN.BAD_DATA
    assert attempt("Execution_setInputFromMemory", consumer, 0, None, link, 0, 8) == NN.BAD_DATA
    call("Execution_setInputFromMemory", consumer, 0, None, link, 0, 0)
    assert attempt("Execution_compute", consumer) == NN.OP_FAILED
    assert attempt("Memory_copy", link, mapped(file, 8, 0)) == NN.BAD_DATA

    call("Execution_setInput", producer, 0, tensor(2), x, 8)
    call("Execution_setOutputFromMemory", producer, 0, None, link, 0, 0)
    call("Execution_compute", producer)
    call("Execution_compute", consumer)
    assert y.tolist() == [4, 8]
    call("Memory_copy", mapped(file, 8, 24), link)
    call("Execution_compute", consumer)
    assert y.tolist() == [12, 14]
    assert attempt("Memory_copy", link, mapped(file, 12, 0)) == NN.BAD_DATA
