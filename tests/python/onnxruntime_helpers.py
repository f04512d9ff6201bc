"""ONNX Runtime's C API through ctypes, for Redpoll's library or the real one."""

import ctypes
import functools
import re
import weakref
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx_helpers import COMMAND, ROOT

OURS = COMMAND.parent.parent / "lib/libonnxruntime.so"
THEIRS = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*"))
KINDS = {
    name: kind
    for kind, name in re.findall(r"^([A-Z]+)\((\w+)", (ROOT / "src/onnxruntime/slots.def").read_text(), re.MULTILINE)
}
FAIL, INVALID_ARGUMENT, INVALID_PROTOBUF, NOT_IMPLEMENTED = 1, 2, 7, 9
TENSOR, SEQUENCE, MAP = 1, 2, 3
# The last three are not in the order of ONNX's own numbers.
DTYPES = [None, *map(onnx.helper.tensor_dtype_to_np_dtype, [*range(1, 24), 25, 26, 24])]
NARROW_BITS = {21: 4, 22: 4, 23: 4, 24: 2, 25: 2}


class StatusError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def array_of(kind, items):
    return (kind * len(items))(*items)


class Api:
    """Its attributes are the table's functions, which raise what a status says."""

    def __init__(self, library):
        base = CFUNCTYPE(POINTER(c_void_p))(("OrtGetApiBase", ctypes.CDLL(str(library))))()
        self.version = CFUNCTYPE(c_char_p)(base[1])().decode()
        self.table_of = CFUNCTYPE(POINTER(c_void_p), ctypes.c_uint32)(base[0])
        self.slots = dict(zip(KINDS, self.table_of(32)[: len(KINDS)], strict=True))
        self.env = self.make("CreateEnv", 4, b"tests")
        self.DisableTelemetryEvents(self.env)
        self.allocator = self.make("GetAllocatorWithDefaultOptions")
        self.memory = self.make("CreateCpuMemoryInfo", 0, 0)

    def call(self, name, result, *arguments):
        arguments = [c_int64(x) if isinstance(x, int) else x for x in arguments]
        return CFUNCTYPE(result)(self.slots[name])(*arguments)

    def check(self, status):
        if status:
            code, message = (self.call(name, kind, c_void_p(status)) for name, kind in self.STATUS_PARTS)
            self.call("ReleaseStatus", None, c_void_p(status))
            raise StatusError(code, message.decode())

    STATUS_PARTS = ("GetErrorCode", c_int), ("GetErrorMessage", c_char_p)

    def __getattr__(self, name):
        return lambda *arguments: self.check(self.call(name, c_void_p, *arguments))

    def make(self, name, *arguments):
        made = c_void_p()
        getattr(self, name)(*arguments, byref(made))
        return made

    def get(self, kind, name, *arguments):
        result = kind()
        getattr(self, name)(*arguments, byref(result))
        return result.value

    def owned(self, kind, handle):
        weakref.finalize(handle, self.call, f"Release{kind}", None, c_void_p(handle.value))
        return handle

    def value(self, content):
        """An array that is contiguous and of whole bytes is used in place."""
        if isinstance(content, list):
            return self.joined([self.value(item) for item in content], SEQUENCE)
        if isinstance(content, dict):
            values = np.array(list(content.values()))
            parts = np.array(list(content)), values.astype(np.float32) if values.dtype == float else values
            return self.joined([self.value(part) for part in parts], MAP)
        array = np.asarray(content, order="C")
        shape = array_of(c_int64, array.shape), array.ndim
        if array.dtype.kind in "OUS":
            value = self.owned("Value", self.make("CreateTensorAsOrtValue", self.allocator, *shape, 8))
            self.FillStringTensor(value, array_of(c_char_p, [text.encode() for text in array.flat]), array.size)
            return value
        number = DTYPES.index(array.dtype, 1)
        if number in NARROW_BITS:
            bits = np.unpackbits(array.reshape(-1, 1).view(np.uint8), 1, NARROW_BITS[number], "little")
            array = np.packbits(bits, bitorder="little")
        place = self.memory, c_void_p(array.ctypes.data), array.nbytes
        value = self.owned("Value", self.make("CreateTensorWithDataAsOrtValue", *place, *shape, number))
        value.parts = array
        return value

    def joined(self, parts, kind):
        value = self.owned("Value", self.make("CreateValue", array_of(c_void_p, parts), len(parts), kind))
        value.parts = parts
        return value

    def read(self, value):
        if not self.get(c_int, "HasValue", value):
            return None
        kind = self.get(c_int, "GetValueType", value)
        if kind == TENSOR:
            return self.read_tensor(value)
        count = self.get(c_size_t, "GetValueCount", value)
        parts = [self.read(self.owned("Value", self.make("GetValue", value, i, self.allocator))) for i in range(count)]
        return parts if kind == SEQUENCE else dict(zip(parts[0].tolist(), parts[1].tolist(), strict=True))

    def read_tensor(self, value):
        number, extents = c_int(), POINTER(c_int64)()
        rank = self.get(c_size_t, "GetTensorElementTypeAndShapeDataReference", value, byref(number), byref(extents))
        result = np.empty([extents[axis] for axis in range(rank)], DTYPES[number.value])
        if result.dtype == object:
            for i in range(result.size):
                text = ctypes.create_string_buffer(self.get(c_size_t, "GetStringTensorElementLength", value, i))
                self.GetStringTensorElement(value, len(text), i, text)
                result.flat[i] = text.raw.decode()
            return result
        size = self.get(c_size_t, "GetTensorSizeInBytes", value)
        data = np.frombuffer(ctypes.string_at(self.make("GetTensorData", value), size), np.uint8)
        if number.value in NARROW_BITS:
            bits = np.unpackbits(data, bitorder="little").reshape(-1, NARROW_BITS[number.value])
            data = np.packbits(bits[: result.size], 1, "little")
        return data.view(result.dtype).reshape(result.shape).copy()


api_of = functools.cache(Api)


class Session:
    def __init__(self, source, threads=0, library=OURS):
        self.api = api = api_of(library)
        options = api.owned("SessionOptions", api.make("CreateSessionOptions"))
        api.SetIntraOpNumThreads(options, threads)
        if isinstance(source, Path):
            handle = api.make("CreateSession", api.env, bytes(source), options)
        else:
            data = source if isinstance(source, bytes) else source.SerializeToString()
            handle = api.make("CreateSessionFromArray", api.env, data, len(data), options)
        self.handle = api.owned("Session", handle)
        self.outputs = [self.name_of(i) for i in range(api.get(c_size_t, "SessionGetOutputCount", handle))]

    def name_of(self, output):
        block = self.api.make("SessionGetOutputName", self.handle, output, self.api.allocator)
        name = ctypes.string_at(block).decode()
        self.api.AllocatorFree(self.api.allocator, block)
        return name

    def arguments(self, feeds, buffers):
        """Those of Run, and the values that must outlast it. The last argument is the array of outputs."""
        inputs = {name: self.api.value(content) for name, content in feeds.items() if content is not None}
        targets = {name: self.api.value(array) for name, array in buffers.items()}
        input_names, output_names = (array_of(c_char_p, [x.encode() for x in xs]) for xs in (inputs, self.outputs))
        given = input_names, array_of(c_void_p, inputs.values()), len(inputs)
        wanted = output_names, len(self.outputs), array_of(c_void_p, [targets.get(name) for name in self.outputs])
        return (self.handle, None, *given, *wanted), (inputs, targets)

    def run(self, feeds, **buffers):
        arguments, _values = self.arguments(feeds, buffers)
        self.api.Run(*arguments)
        results = zip(self.outputs, map(c_void_p, arguments[-1]), strict=True)
        return {name: self.api.read(x if name in buffers else self.api.owned("Value", x)) for name, x in results}
