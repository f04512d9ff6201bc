"""ONNX's operator sets 1 to 6, and its retired operators.

ONNX Runtime has few kernels for those sets, so it runs a twin: the newer node that the old specification describes.
"""

import numpy as np
import onnx
from onnx_helpers import one_node, onnx_runtime

from .onnx_general_trials import any_shape, assert_near, general_model, general_trial, history, type_code, with_special
from .onnx_reduction import some_axes
from .onnx_shape import slice_bounds
from .onnx_trials import model_trial
from .trials import generates

UNCHANGED = """Abs Ceil Clip Elu Exp Floor HardSigmoid LeakyRelu Log Max Mean Min Neg Reciprocal Relu Sigmoid Sqrt Sum
    Tanh"""


def twin_trial(random, operator, old, new, outputs=1, opsets=(1, 2, 3, 4, 5, 6)):
    """`old` and `new` are each the inputs and the attributes."""
    opset = random.pick(*opsets)
    hint = "consumed_inputs" in onnx.defs.get_schema(operator, opset).attributes and random.chance()
    attributes = old[1] | ({"consumed_inputs": [0] * len(old[0])} if hint else {})
    twin, feeds = one_node(operator, new[0], outputs, 9, attributes=new[1])
    return model_trial(
        *general_model(random, operator, old[0], opset, attributes, outputs),
        peer=lambda _: lambda _: onnx_runtime(twin.SerializeToString())(feeds),
        tolerance=2e-6,
    )


def first_sets(operator):
    """Those before the operator's second version."""
    return range(1, history()[operator][1])


@generates("onnx", *UNCHANGED.split())
def old_function(random, operator, _):
    shape = any_shape(random)
    node = [random.array(shape) for _ in range(2 if operator in ("Max", "Mean", "Min", "Sum") else 1)], {}
    return twin_trial(random, operator, node, node)


@generates("onnx", "Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor")
def old_broadcast(random, operator, _):
    dtype = {"And": bool, "Or": bool, "Xor": bool, "Equal": np.int32}.get(operator, np.float32)
    shape = random.shape(1)
    start = random.between(0, len(shape) - 1)
    end = random.between(start + 1, len(shape))
    x, y = (random.array(extents, dtype, 1, 3) for extents in (shape, shape[start:end]))
    attributes = {"broadcast": 1, "axis": start}
    if end == len(shape) and random.chance():
        attributes = {"broadcast": 1 if start > 0 else random.pick(None, 0, 1)}
    return twin_trial(random, operator, ([x, y], attributes), ([x, y.reshape(y.shape + (1,) * (len(shape) - end))], {}))


@generates("onnx", "PRelu")
def old_prelu(random, operator, _):
    x = random.array(random.shape(2))
    slope = random.array([random.pick(1, x.shape[1])])
    return twin_trial(random, operator, ([x, slope], {}), ([x, slope.reshape([-1] + [1] * (x.ndim - 2))], {}))


@generates("onnx", "Cast", "Concat", "Dropout", "Gemm", "Pad", "Reshape", "Selu", "Split", "Tile")
def old_form(random, operator, _):
    x = random.array(random.shape(2, 2 if operator == "Gemm" else 4))
    axis, count = random.between(0, x.ndim - 1), random.between(1, 3)
    name, dtype = random.pick(("INT32", np.int32), ("DOUBLE", np.float64), ("BOOL", bool), ("FLOAT16", np.float16))
    pads, sizes = random.integers(0, 3, 2 * x.ndim).tolist(), [1, x.shape[axis] - 1]
    padding, target = {"mode": random.pick("constant", "edge"), "value": 1.5}, random.pick([0, -1], [x.size], [-1, 1])
    product = [x, x, random.array(x.shape[:1])]
    old, new = {
        "Cast": (([x], {"to": name}), ([x], {"to": type_code(dtype)})),
        "Concat": random.pick((([x, -x], {}), ([x, -x], {"axis": 1})), [([x, -x], {"axis": axis})] * 2),
        "Dropout": (([x], {"is_test": 1, "ratio": 0.25}), ([x], {})),
        "Gemm": ((product, {"broadcast": 1, "transB": 1}), (product, {"transB": 1})),
        "Pad": (([x], padding | {"paddings": pads}), ([x], padding | {"pads": pads})),
        "Reshape": (([x], {"shape": target}), ([x, np.int64(target)], {})),
        "Selu": (([x], {}), ([x], {"alpha": 1.6732, "gamma": 1.0507})),
        "Split": (([x, np.float32(sizes)], {"axis": axis}), ([x], {"axis": axis, "split": sizes})),
        "Tile": (
            ([x, np.float32(count), np.float32(axis)], {}),
            ([x, np.where(np.arange(x.ndim) == axis, count, 1)], {}),
        ),
    }[operator]
    return twin_trial(random, operator, old, new, 2 if operator == "Split" else 1, first_sets(operator))


@generates("onnx", "GlobalLpPool", "LpPool", "Upsample")
def old_image(random, operator, _):
    x, p, scales = random.array(random.shape(4, 4, 2)), random.between(1, 3), [random.pick(1.0, 2.0, 3.0) for _ in "hw"]
    window, is_linear = {"kernel_shape": [2, 1]} if operator == "LpPool" else {}, random.chance()
    old, new = ([x], window | {"p": float(p)}), ([x], window | {"p": p})
    if operator == "Upsample":
        old = [x], {"height_scale": scales[0], "width_scale": scales[1], "mode": "bilinear" if is_linear else None}
        new = [x, np.float32([1, 1, *scales])], {"mode": "linear" if is_linear else "nearest"}
    return twin_trial(random, operator, old, new, opsets=first_sets(operator))


@generates(
    "onnx", "Affine", "ParametricSoftplus", "Scale", "ScaledTanh", "ThresholdedRelu", "MemcpyFromHost", "MemcpyToHost"
)
def retired_function(random, operator, _):
    names = {"Scale": ["scale"], "ThresholdedRelu": ["alpha"]}.get(
        operator, ["alpha", "beta"] * ("Host" not in operator)
    )
    attributes = {name: random.uniform(-2, 2) for name in names if "Param" in operator or random.chance(0.8)}
    x = with_special(random, random.array(any_shape(random)))
    return general_trial(random, operator, [x], random.pick(1, 7, 9), attributes, compare=assert_near)


@generates("onnx", "Crop", "ImageScaler")
def retired_image(random, operator, _):
    x = random.array(random.shape(4, 4, 2, 6))
    attributes = {"scale": random.pick(None, 0.25), "bias": random.array(x.shape[1:2]).tolist()}
    if operator == "Crop":
        attributes = {"border": random.integers(0, 3, 4).tolist(), "scale": random.pick(None, random.shape(2, 2, 1, 3))}
    return general_trial(random, operator, [x], random.pick(1, 7, 9), attributes)


@generates("onnx", "DynamicSlice")
def dynamic_slice(random, operator, _):
    x = random.array(any_shape(random, 1), random.pick(np.float32, np.int64))
    axes = some_axes(random, x.ndim, 1)
    lists = [slice_bounds(random, len(axes)), slice_bounds(random, len(axes)), *random.pick([], [axes])]
    return general_trial(random, operator, [x, *map(np.int64, lists)], 9)
