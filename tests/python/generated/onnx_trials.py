"""Trials of ONNX models, against ONNX Runtime."""

from functools import partial

import onnx
from onnx_helpers import assert_close, one_node, onnx_runtime

from .trials import Trial

# The newest for which ONNX Runtime has kernels.
NEWEST_OPSET = 28


def versions(operator, oldest=1):
    """The operator sets in which a standard operator changed."""
    schemas = onnx.defs.get_all_schemas_with_history()
    found = {s.since_version for s in schemas if s.name == operator and not s.domain and not s.deprecated}
    return sorted({max(version, oldest) for version in found if version <= NEWEST_OPSET})


def model_trial(model, *runs, tolerance=1e-4, steps=0, peer=onnx_runtime):
    about = f"{onnx.printer.to_text(model)[:1500]}\n{str(runs)[:1500]}"
    compare = partial(assert_close, tolerance=tolerance, steps=steps)
    return Trial(model.SerializeToString(), list(runs), peer, about, compare)


def node_trial(random, operator, inputs, outputs=1, opset=21, attributes=None, constants=(), **comparison):
    """One node. The inputs at `constants` are initializers, and each of the others but the first may be."""
    constants = {*constants, *(i for i in range(1, len(inputs)) if random.chance())}
    given = {name: value for name, value in (attributes or {}).items() if value is not None}
    return model_trial(*one_node(operator, inputs, outputs, opset, sorted(constants), given), **comparison)
