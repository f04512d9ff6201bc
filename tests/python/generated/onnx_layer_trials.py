"""What the generators of ONNX's layers share."""

import numpy as np

from .onnx_general_trials import general_model, load_reference, reference
from .onnx_trials import NEWEST_OPSET, model_trial, versions

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-4, "float64": 1e-6}


def any_version(random, operator, oldest=7, newest=NEWEST_OPSET):
    return random.pick(*(version for version in versions(operator, oldest) if version <= newest))


def float_type(random, *more):
    return random.pick(np.float32, np.float32, np.float32, np.float16, *more)


def batch(random):
    return random.pick(1, 1, 1, 1, 2, 2, 3, 0)


def spoil(random, x, values=(np.inf, -np.inf, np.nan)):
    """Now and then, puts a number that is not finite somewhere in `x`."""
    if x.size and x.dtype.kind == "f" and random.chance(0.3):
        x.flat[random.integers(x.size)] = random.pick(*values)
    return x


def layer_trial(random, operator, inputs, opset, attributes=None, *, outputs=1, constants=(), **comparison):
    """With a tolerance for the type of the first input."""
    while inputs[-1] is None:
        inputs = inputs[:-1]
    if comparison.get("peer") is reference:
        load_reference()
    comparison.setdefault("tolerance", TOLERANCES.get(inputs[0].dtype.name, 1e-4))
    return model_trial(*general_model(random, operator, inputs, opset, attributes, outputs, constants), **comparison)


def with_weights_of_zero(trial):
    """The peer multiplies a pixel that has no share by zero, so it may have a NaN where Redpoll has none."""
    compare = trial.compare

    def compare_elsewhere(got, want):
        assert got.shape == want.shape
        compare(np.where(np.isnan(want), want, got) if want.dtype.kind == "f" else got, want)

    trial.compare = compare_elsewhere
    return trial
