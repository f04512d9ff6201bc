"""ONNX's own backend tests. Each passes, or is refused for what docs/operators.md says is absent."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import redpoll
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend/test/data"
ABSENT = r"string|ai\.onnx\.ml|ai\.onnx\.preview\.training|ImageDecoder"
RANDOM = r"test_(training_dropout|bernoulli)"
CONVERTERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def stored(folder, kind, infos):
    for i, info in enumerate(infos):
        message, convert = CONVERTERS[info.type.WhichOneof("value")]
        yield info.name, convert(message.FromString((folder / f"{kind}_{i}.pb").read_bytes()))


def assert_same(got, want):
    if not isinstance(want, np.ndarray):
        assert type(got) is type(want)
        for pair in zip(got or [], want or [], strict=True):
            assert_same(*pair)
        return
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
    else:
        coarse = want.dtype.name in ("float16", "bfloat16")
        tolerances = {"rtol": 2**-6, "atol": 1e-3} if coarse else {"rtol": 1e-3, "atol": 1e-5}
        np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), **tolerances)


@pytest.mark.parametrize(
    "path",
    [p for p in sorted(DATA.glob("*/*/model.onnx")) if not re.match(RANDOM, p.parent.name)],
    ids=lambda p: p.parent.name,
)
def test_backend_case(path):
    try:
        model = redpoll.load(path)
    except redpoll.UnsupportedError as error:
        assert re.search(ABSENT, str(error))
        return
    graph = onnx.load(path).graph
    names = [info.name for info in model.inputs]
    for folder in path.parent.glob("test_data_set_*"):
        got = model.run(dict(stored(folder, "input", [info for info in graph.input if info.name in names])))
        for name, want in stored(folder, "output", graph.output):
            assert_same(got[name], want)
