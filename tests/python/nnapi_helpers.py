"""Calling libneuralnetworks.so with numpy arrays. Its objects live as long as the process."""

import ctypes as c
import re
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from onnx_helpers import COMMAND, ROOT

HEADER = (ROOT / "include/android/NeuralNetworks.h").read_text()
PATH = COMMAND.parent.parent / "lib/libneuralnetworks.so"
LIBRARY = c.CDLL(str(PATH))
NN = SimpleNamespace(**{name: int(value) for name, value in re.findall(r"ANEURALNETWORKS_(\w+) = (\d+)", HEADER)})

TENSORS = {
    "float32": NN.TENSOR_FLOAT32,
    "float16": NN.TENSOR_FLOAT16,
    "int32": NN.TENSOR_INT32,
    "bool": NN.TENSOR_BOOL8,
    "uint8": NN.TENSOR_QUANT8_ASYMM,
    "int8": NN.TENSOR_QUANT8_ASYMM_SIGNED,
    "int16": NN.TENSOR_QUANT16_SYMM,
}
SCALARS = {float: (NN.FLOAT32, np.float32), int: (NN.INT32, np.int32), bool: (NN.BOOL, np.bool_)}


class OperandType(c.Structure):
    _fields_ = (
        ("code", c.c_int32),
        ("rank", c.c_uint32),
        ("dimensions", c.POINTER(c.c_uint32)),
        ("scale", c.c_float),
        ("zero", c.c_int32),
    )


class ChannelScales(c.Structure):
    _fields_ = (("axis", c.c_uint32), ("count", c.c_uint32), ("scales", c.POINTER(c.c_float)))


def counted(numbers):
    return len(numbers), (c.c_uint32 * len(numbers))(*numbers)


def tensor(*shape, dtype="float32", scale=0, zero=0):
    return OperandType(TENSORS.get(dtype, dtype), *counted(shape), scale, zero)


def convert(argument):
    if isinstance(argument, np.ndarray):
        return c.c_void_p(argument.ctypes.data)
    if isinstance(argument, c.Structure):
        return c.byref(argument)
    return {int: c.c_int64, float: c.c_float}.get(type(argument), lambda same: same)(argument)


def attempt(name, *arguments):
    """The result code."""
    return getattr(LIBRARY, f"ANeuralNetworks{name}")(*map(convert, arguments))


def call(name, *arguments):
    assert attempt(name, *arguments) == NN.NO_ERROR, name


def answer(name, *arguments, kind=c.c_void_p):
    """What a function writes to its last argument."""
    result = kind()
    call(name, *arguments, c.byref(result))
    return result if kind is c.c_void_p else result.value


@dataclass(frozen=True)
class Operand:
    index: int


class Model:
    def __init__(self):
        self.handle, self.count, self.kept = answer("Model_create"), 0, []

    def add(self, item, value=None):
        """An operand from a type, with or without a value; or a constant from an array, a number or a model."""
        if isinstance(item, Operand):
            return item
        if type(item) in SCALARS:
            code, dtype = SCALARS[type(item)]
            return self.add(OperandType(code), np.array(item, dtype))
        if isinstance(item, np.ndarray):
            return self.add(tensor(*item.shape, dtype=item.dtype.name), item)
        index, self.count = self.count, self.count + 1
        call("Model_addOperand", self.handle, OperandType(NN.MODEL) if isinstance(item, Model) else item)
        if isinstance(item, Model):
            call("Model_setOperandValueFromModel", self.handle, index, item.handle)
        if value is not None:
            self.kept.append(value)
            call("Model_setOperandValue", self.handle, index, value, value.nbytes)
        return Operand(index)

    def omitted(self, item):
        operand = self.add(item)
        call("Model_setOperandValue", self.handle, operand.index, None, 0)
        return operand

    def indices(self, items):
        return counted([self.add(item).index for item in items])

    def attempt_op(self, name, inputs, outputs):
        return attempt(
            "Model_addOperation", self.handle, getattr(NN, name), *self.indices(inputs), *self.indices(outputs)
        )

    def op(self, name, inputs, *outputs):
        operands = [self.add(output) for output in outputs]
        assert self.attempt_op(name, inputs, operands) == NN.NO_ERROR, name
        return operands[0] if len(operands) == 1 else operands

    def attempt_finish(self, inputs, outputs):
        call("Model_identifyInputsAndOutputs", self.handle, *self.indices(inputs), *self.indices(outputs))
        return attempt("Model_finish", self.handle)

    def finish(self, inputs, outputs):
        assert self.attempt_finish(inputs, outputs) == NN.NO_ERROR
        return self

    def compile(self):
        device = answer("_getDevice", 0)
        compilation = answer("Compilation_createForDevices", self.handle, c.byref(device), 1)
        call("Compilation_finish", compilation)
        return compilation


def doubler(*shape):
    model = Model()
    x = model.add(tensor(*shape))
    return model.finish([x], [model.op("ADD", [x, x, 0], tensor(*shape))])


def execution_of(compilation, inputs, outputs):
    """The caller keeps the arrays alive. None leaves an operand out."""
    execution = answer("Execution_create", compilation)
    for index, x in enumerate(inputs):
        call("Execution_setInput", execution, index, None, x, 0 if x is None else x.nbytes)
    for index, y in enumerate(outputs):
        call("Execution_setOutput", execution, index, None, y, 0 if y is None else y.nbytes)
    return execution


def run(compilation, inputs, *likes):
    """Returns an array like each of `likes`."""
    outputs = [np.zeros(like.shape, like.dtype) for like in likes]
    execution = execution_of(compilation, inputs, outputs)
    call("Execution_compute", execution)
    attempt("Execution_free", execution)
    return outputs
