"""Trials of ONNX's general operators, whose versions and types come from their schemas."""

from functools import cache, partial

import ml_dtypes
import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_helpers import assert_close, one_node, onnx_runtime

from .onnx_trials import NEWEST_OPSET, model_trial

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
TYPES = {
    **{f"tensor({name})": np.dtype(name) for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
    "tensor(bool)": np.dtype(bool),
    "tensor(bfloat16)": BFLOAT16,
    "tensor(float16)": np.dtype(np.float16),
    "tensor(float)": np.dtype(np.float32),
    "tensor(double)": np.dtype(np.float64),
}
TOLERANCES = {BFLOAT16: 4e-2, np.dtype(np.float16): 5e-3}
SPECIAL = (np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, -0.5, 1.5, 2.5, 1.0, -1.0, 100.0, -100.0, 1e-7)


@cache
def history():
    found = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain and not schema.deprecated:
            found.setdefault(schema.name, []).append(schema.since_version)
    return {name: sorted(versions) for name, versions in found.items()}


def pick_opset(random, operator, oldest=7):
    """One in which the operator changed. Those before 7 have a generator of their own."""
    return random.pick(*sorted({max(version, oldest) for version in history()[operator]}))


def pick_type(random, operator, opset, position=0):
    """One that the schema allows for an input. float32 comes more often, as most kernels take it."""
    allowed = [
        TYPES[name] for name in sorted(onnx.defs.get_schema(operator, opset).inputs[position].types & set(TYPES))
    ]
    return np.dtype(np.float32) if np.float32 in allowed and random.chance(0.4) else random.pick(*allowed)


def type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def is_float(dtype):
    return dtype.kind not in "biu"


def any_shape(random, least_rank=0, most_rank=4):
    """Now and then with an empty axis, or with one that is longer than a vector."""
    shape = random.shape(least_rank, most_rank, most=4)
    if shape and random.chance(0.3):
        shape[random.axis(len(shape))] = random.pick(0, 19, 70)
    return shape


def broadcastable(random, shape):
    return [extent if random.chance(0.7) else 1 for extent in shape[random.pick(0, random.between(0, len(shape))) :]]


def small(random, shape, dtype, bound=9):
    """Values whose sums and products are far from overflow."""
    return random.array(shape, dtype) if is_float(dtype) else random.array(shape, dtype, -bound, bound)


def with_special(random, array, values=SPECIAL):
    if is_float(array.dtype) and random.chance():
        chosen = random.random(array.shape) < 0.3
        array[chosen] = random.choice(values, chosen.sum())
    return array


def reference(source):
    """ONNX's own evaluator."""
    evaluator = ReferenceEvaluator(source)

    def run(feeds):
        with np.errstate(all="ignore"):
            return dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))

    return run


def runtime_or_reference(source):
    """ONNX Runtime, or ONNX's own evaluator where that has no kernel."""
    try:
        return onnx_runtime(source)
    except Exception as error:
        if "NOT_IMPLEMENTED" not in str(error):
            raise
        return reference(source)


@cache
def load_reference():
    """Each peer is forked, and would spend a second on this."""
    reference(one_node("Relu", [np.float32(0)])[0])


def assert_near(got, want, tolerance):
    """Each float by its own size, for results that span many magnitudes."""
    want = np.asarray(want)
    if not is_float(want.dtype):
        return assert_close(got, want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    return np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=tolerance, atol=tolerance / 10)


def general_model(random, operator, inputs, opset, attributes=None, outputs=1, constants=()):
    """One node and its feeds. Inputs are constants, or are declared with their shapes, their ranks or neither."""
    constants = {*constants, *(i for i in range(len(inputs)) if random.chance(0.5 if i else 0.1))}
    given = {name: value for name, value in (attributes or {}).items() if value is not None}
    lists = {name: given.pop(name) for name, value in list(given.items()) if isinstance(value, list) and not value}
    model, feeds = one_node(operator, inputs, outputs, opset, sorted(constants), given)
    model.graph.node[0].attribute.extend(
        helper.make_attribute(n, [], attr_type=onnx.AttributeProto.INTS) for n in lists
    )
    for info in model.graph.input:
        array = feeds[info.name]
        shape = random.pick(array.shape, array.shape, [None] * array.ndim, [None] * array.ndim, None)
        info.CopyFrom(helper.make_tensor_value_info(info.name, type_code(array.dtype), shape))
    return model, feeds


def general_trial(random, operator, inputs, opset, attributes=None, *, peer=None, compare=assert_close, **node):
    load_reference()
    types = {np.asarray(x).dtype for x in inputs if x is not None}
    # ONNX Runtime takes no bfloat16 from numpy.
    peer = peer or (reference if BFLOAT16 in types or opset > NEWEST_OPSET else runtime_or_reference)
    trial = model_trial(*general_model(random, operator, inputs, opset, attributes, **node), peer=peer)
    trial.compare = partial(compare, tolerance=max([TOLERANCES.get(dtype, 2e-5) for dtype in types], default=2e-5))
    return trial
