"""What the NNAPI library refuses, and with which code."""

import ctypes as c
import re
import subprocess

import numpy as np
import pytest
from nnapi_helpers import (
    HEADER,
    NN,
    PATH,
    ChannelScales,
    Model,
    OperandType,
    answer,
    attempt,
    call,
    counted,
    doubler,
    execution_of,
    run,
    tensor,
)
from numpy import float32, int32

FUNCTIONS = {name: arguments.split(",") for name, arguments in re.findall(r"ANeuralNetworks(\w+)\(([^)]*)\);", HEADER)}
X, LIST = tensor(2, 3), tensor(2, dtype="int32")
BYTES = tensor(2, 3, dtype="uint8", scale=0.5)


def test_the_library_exports_what_the_header_declares_and_nothing_else():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", PATH], text=True).split()[2::3]
    assert sorted(symbols) == sorted(f"ANeuralNetworks{name}" for name in FUNCTIONS)


@pytest.mark.parametrize("name", [name for name, arguments in FUNCTIONS.items() if "*" in "".join(arguments)])
def test_null_pointers(name):
    result = attempt(name, *[None] * len(FUNCTIONS[name]))
    assert name.endswith("_free") or result == NN.UNEXPECTED_NULL


@pytest.mark.parametrize(
    "declared",
    [
        OperandType(16),
        tensor(2, dtype=NN.INT32),
        tensor(2, scale=1),
        tensor(2, dtype="uint8"),
        tensor(2, dtype="uint8", scale=1, zero=256),
        tensor(2, dtype="int8", scale=-1),
        tensor(2, dtype="int16", scale=1, zero=1),
        tensor(1 << 16, 1 << 16),
        OperandType(NN.TENSOR_FLOAT32, 2, None),
    ],
)
def test_invalid_operand_types(declared):
    assert attempt("Model_addOperand", Model().handle, declared) == NN.BAD_DATA


def test_invalid_values():
    model, value = Model(), np.zeros(6, float32)
    known, unknown, channels = map(model.add, [X, tensor(0, 3), tensor(2, 3, dtype=NN.TENSOR_QUANT8_SYMM_PER_CHANNEL)])
    for index, length in [(known.index, 20), (unknown.index, 24), (3, 24), (-1, 24)]:
        assert attempt("Model_setOperandValue", model.handle, index, value, length) == NN.BAD_DATA
    assert attempt("Model_setOperandValueFromModel", model.handle, known.index, doubler(1).handle) == NN.BAD_DATA
    assert attempt("Model_setOperandValueFromModel", model.handle, known.index, model.handle) == NN.BAD_STATE
    for operand, axis, scale, code in [(known, 0, 1, 4), (channels, 1, 1, 4), (channels, 0, 0, 4), (channels, 0, 1, 0)]:
        params = ChannelScales(axis, 2, (c.c_float * 2)(1, scale))
        assert attempt("Model_setOperandSymmPerChannelQuantParams", model.handle, operand.index, params) == code


@pytest.mark.parametrize("code", range(-1, 107))
def test_no_operation_takes_forty_unsigned_scalars(code):
    model = Model()
    operands = model.indices([OperandType(NN.UINT32)] * 40)
    for count in range(41):
        assert attempt("Model_addOperation", model.handle, code, count, operands[1], 1, operands[1]) == NN.BAD_DATA


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("SLICE", [X, LIST], [X]),
        ("SLICE", [X, LIST, LIST], [X, X]),
        ("SLICE", [X, tensor(2), LIST], [X]),
        ("SLICE", [X, LIST, tensor(3, dtype="int32")], [X]),
        ("SLICE", [tensor(2, 3, dtype="bool"), LIST, LIST], [tensor(dtype="bool")]),
        ("SLICE", [X, LIST, LIST], [tensor(dtype="float16")]),
        ("SLICE", [BYTES, LIST, LIST], [tensor(dtype="uint8", scale=0.25)]),
        ("ADD", [X, BYTES, 0], [X]),
        ("ADD", [tensor(1, 1, 1, 1, 1), X, 0], [tensor()]),
        ("LOGISTIC", [BYTES], [BYTES]),
        ("ELU", [tensor(2, dtype="float16"), 1.0], [tensor(2, dtype="float16")]),
        ("CAST", [X], [tensor(dtype="bool")]),
        ("CONV_2D", [tensor(), tensor(), tensor(), 1, 1, 1, 0, False, 1], [tensor()]),
        ("FULLY_CONNECTED", [BYTES, BYTES, tensor(2, dtype="int32", scale=0.5), 0], [BYTES]),
        ("IF", [tensor(1, dtype="bool"), doubler(2, 3), doubler(6), X], [X]),
        ("WHILE", [doubler(2, 3), doubler(2, 3), X], [X]),
    ],
)
def test_operands_that_do_not_fit_the_operation(name, inputs, outputs):
    assert Model().attempt_op(name, inputs, outputs) == NN.BAD_DATA


def slicer(begin, size):
    model = Model()
    operands = [model.add(item) for item in (X, begin, size)]
    inputs = [operand for operand, item in zip(operands, (X, begin, size), strict=True) if item is X or item is LIST]
    return model.finish(inputs, [model.op("SLICE", operands, tensor())])


def test_a_slice_is_checked_as_soon_as_its_bounds_are_known():
    compilation = answer("Compilation_create", slicer(int32([0, 2]), int32([1, 2])).handle)
    assert attempt("Compilation_finish", compilation) == NN.BAD_DATA
    assert attempt("Execution_create", compilation, c.byref(c.c_void_p())) == NN.BAD_STATE

    compilation, x, y = slicer(LIST, LIST).compile(), np.arange(6, dtype=float32), np.zeros(2, float32)
    outside = [x, int32([0, 2]), int32([1, 2])]
    assert attempt("Execution_compute", execution_of(compilation, outside, [y])) == NN.OP_FAILED
    assert run(compilation, [x, int32([1, 1]), int32([1, -1])], y)[0].tolist() == [4, 5]
    assert run(compilation, [x, int32([1, 1]), int32([0, -1])], y)[0].tolist() == [0, 0]


@pytest.mark.parametrize(
    "edges",
    [
        pytest.param([(3, 2), (2, 3), (3, 1)], id="a cycle"),
        pytest.param([(2, 1)], id="read but never written"),
        pytest.param([(0, 2)], id="an output never written"),
        pytest.param([(0, 1), (0, 1)], id="written twice"),
        pytest.param([(0, 1), (1, 0)], id="an input written"),
        pytest.param([(4, 1)], id="a required operand left out"),
    ],
)
def test_invalid_graphs(edges):
    model = Model()
    operands = [*map(model.add, [X] * 4), model.omitted(X)]
    for source, target in edges:
        model.op("NEG", [operands[source]], operands[target])
    assert model.attempt_finish(operands[:1], operands[1:2]) == NN.BAD_DATA
    assert attempt("Compilation_create", model.handle, c.byref(c.c_void_p())) == NN.BAD_STATE


def test_operations_may_come_in_any_order():
    model = Model()
    x, between = model.add(tensor(1)), model.add(tensor(1))
    y = model.op("NEG", [between], tensor(1))
    model.op("SQRT", [x], between)
    assert run(model.finish([x], [y]).compile(), [float32([4])], float32([0])) == [-2]


def test_inputs_and_outputs_are_distinct_and_not_constant():
    model = Model()
    x, constant = model.add(X), model.add(1)
    for inputs, outputs in [([x], [x]), ([constant], [x])]:
        lists = [*model.indices(inputs), *model.indices(outputs)]
        assert attempt("Model_identifyInputsAndOutputs", model.handle, *lists) == NN.BAD_DATA


def test_calls_in_the_wrong_state():
    model, x, y = doubler(1), float32([1]), float32([0])
    unfinished, compilation = answer("Compilation_create", model.handle), model.compile()
    fresh, done = (execution_of(compilation, [x], [y]) for _ in range(2))
    call("Execution_compute", done)
    scratch = np.zeros(32, np.uint8)
    for name, *arguments in [
        ("Model_addOperand", model.handle, X),
        ("Model_addOperation", model.handle, NN.NEG, *counted([0]), *counted([1])),
        ("Model_relaxComputationFloat32toFloat16", model.handle, True),
        ("Model_finish", model.handle),
        ("Compilation_setPreference", compilation, 0),
        ("Compilation_setCaching", compilation, b"", scratch),
        ("Compilation_finish", compilation),
        ("Compilation_getPreferredMemoryAlignmentForInput", unfinished, 0, scratch),
        ("Execution_create", unfinished, scratch),
        ("Burst_create", unfinished, scratch),
        ("Execution_setInput", fresh, 0, None, x, 4),
        ("Execution_enableInputAndOutputPadding", fresh, True),
        ("Execution_getOutputOperandRank", fresh, 0, scratch),
        ("Execution_getDuration", fresh, 0, scratch),
        ("Execution_setReusable", done, True),
        ("Execution_compute", done),
    ]:
        assert attempt(name, *arguments) == NN.BAD_STATE, name


def test_invalid_settings_and_arguments():
    model, x = doubler(0, 2), np.zeros(4, float32)
    unfinished, compilation = (answer("Compilation_create", model.handle) for _ in range(2))
    call("Compilation_finish", compilation)
    execution, device = answer("Execution_create", compilation), answer("_getDevice", 0)
    for name, *arguments in [
        ("_getDevice", 1, x),
        ("Compilation_createForDevices", model.handle, (c.c_void_p * 2)(device, device), 2, x),
        ("Compilation_setPreference", unfinished, 3),
        ("Compilation_setPriority", unfinished, 0),
        ("Compilation_setTimeout", unfinished, 1),
        ("Compilation_getPreferredMemoryPaddingForOutput", compilation, 1, x),
        ("Execution_setTimeout", execution, 1),
        ("Execution_setMeasureTiming", execution, True),
        ("Execution_setInput", execution, 1, tensor(2, 2), x, 16),
        ("Execution_setInput", execution, 0, None, x, 16),
        ("Execution_setInput", execution, 0, tensor(1, 4), x, 16),
        ("Execution_setInput", execution, 0, tensor(1, 2), x, 16),
        ("Execution_setInput", execution, 0, tensor(2, 2, dtype="int32"), x, 16),
        ("Execution_compute", execution),
        ("Execution_burstCompute", execution, answer("Burst_create", model.compile())),
    ]:
        assert attempt(name, *arguments) == NN.BAD_DATA, name


def test_reasons_are_logged_only_on_request(capfd, monkeypatch):
    monkeypatch.delenv("REDPOLL_LOG", raising=False)
    Model().attempt_op("SLICE", [X], [X])
    assert not capfd.readouterr().err
    monkeypatch.setenv("REDPOLL_LOG", "1")
    Model().attempt_op("SLICE", [X, X, LIST], [X])
    assert "addOperation: input 1 of SLICE cannot be TENSOR_FLOAT32[2, 3]" in capfd.readouterr().err
