"""ONNX's own backend tests. Each passes, or docs/operators.md says what is absent or different."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import redpoll
from onnx import numpy_helper
from onnx.backend.test.loader import DATA_DIR, load_model_tests

ABSENT = "|".join(
    [
        r"ai\.onnx\.preview\.training|ImageDecoder",
    ]
)
DIFFERENT = {
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "ONNX's reference counts what ceil_mode adds as padding; ONNX Runtime and Redpoll do not"
    ),
}
RANDOM = r"test_(training_dropout|bernoulli)"
CONVERTERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def all_cases():
    """Those for single operators are made in memory, and the others are files."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some divide by zero on purpose.
        kinds = {"node"} | {path.parent.parent.name for path in Path(DATA_DIR).glob("*/*/model.onnx")}
        return [
            case for kind in sorted(kinds) for case in load_model_tests(kind=kind) if not re.match(RANDOM, case.name)
        ]


def as_data(value):
    if isinstance(value, list):
        return [as_data(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def stored(folder, kind, infos):
    for i, info in enumerate(infos):
        message, convert = CONVERTERS[info.type.WhichOneof("value")]
        yield convert(message.FromString((folder / f"{kind}_{i}.pb").read_bytes()))


def runs_of(case, inputs, outputs):
    if case.data_sets:
        return [(as_data(list(fed)), as_data(list(wanted))) for fed, wanted in case.data_sets]
    folders = Path(case.model_dir).glob("test_data_set_*")
    return [(stored(folder, "input", inputs), stored(folder, "output", outputs)) for folder in folders]


def assert_same(got, want):
    if not isinstance(want, np.ndarray):
        assert type(got) is type(want)
        for pair in zip(got or [], want or [], strict=True):
            assert_same(*pair)
        return
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "biuO":
        np.testing.assert_array_equal(got, want)
    else:
        coarse = want.dtype.name in ("float16", "bfloat16")
        tolerances = {"rtol": 2**-6, "atol": 1e-3} if coarse else {"rtol": 1e-3, "atol": 1e-5}
        np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), **tolerances)


def parameter(case):
    reasons = [reason for names, reason in DIFFERENT.items() if re.fullmatch(names, case.name)]
    marks = [pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True) for reason in reasons]
    return pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("case", [parameter(case) for case in all_cases()])
def test_backend_case(case):
    proto = case.model or onnx.load(Path(case.model_dir) / "model.onnx")
    try:
        model = redpoll.load(proto.SerializeToString())
    except redpoll.UnsupportedError as error:
        assert re.search(ABSENT, str(error))
        return
    names = [info.name for info in model.inputs]
    runs = runs_of(case, [info for info in proto.graph.input if info.name in names], proto.graph.output)
    assert runs
    for fed, wanted in runs:
        got = model.run(dict(zip(names, fed, strict=True)))
        for info, want in zip(proto.graph.output, wanted, strict=True):
            assert_same(got[info.name], want)
