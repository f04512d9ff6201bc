"""Trials of MNN files that are written from JSON, against MNN."""

import re
from functools import partial

import numpy as np
from mnn_helpers import blob, declare, from_json, graph, narrow, op, run_mnn
from onnx_helpers import assert_close

from .trials import Trial

C4 = "NC4HW4"
PLAIN_LAYOUTS = ("NCHW", "NHWC")
LAYOUTS = (*PLAIN_LAYOUTS, C4)


def ints(values):
    return np.array(values, np.int32)


def floats(values):
    return np.array(values, np.float32)


def numbers(random, *shape):
    return (random.array(shape) / 2).ravel().tolist()


def tensor(random, least_rank=1, most_rank=4, layouts=LAYOUTS, least=1):
    """A layout, and floats or small integers in a shape that suits it."""
    layout = random.pick(*layouts)
    shape = random.shape(max(least_rank, 2) if layout == C4 else least_rank, most_rank, least, 6)
    return layout, random.array(shape) if random.chance(0.75) else random.array(shape, np.int32, -9, 9)


def other_layout(random, layout, x):
    """MNN misplaces the elements of anything but a matrix or images that it converts to or from NHWC."""
    if x.ndim in (2, 4):
        return random.pick(*LAYOUTS)
    return layout if x.ndim < 2 or layout == "NHWC" else random.pick("NCHW", C4)


def image(random, layout, channels=None, size=None, batch=None):
    channels, batch = channels or random.between(1, 10), batch or random.between(1, 2)
    size = size or random.shape(2, 2, 1, 9)
    return random.array([batch, *size, channels] if layout == "NHWC" else [batch, channels, *size])


def distinct(random, shape):
    """Floats with no ties."""
    return floats(random.permutation(int(np.prod(shape))).reshape(shape) / 4 - 2)


def peer(path):
    return partial(run_mnn, path)


def net_trial(folder, net, *runs, tolerance=1e-4, steps=0, peer=peer):
    about = re.sub(r"\[[^][]{200,}\]", "[...]", str(net))
    compare = partial(assert_close, tolerance=tolerance, steps=steps)
    return Trial(from_json(folder, net), list(runs), peer, about, compare)


def sources(random, operands, layout, constants=(), planar=()):
    """Operators that give these tensors, and their feeds. Each but the first may be a constant, and `constants` are.

    An operand is in `layout` if it has as many axes as the first, and is not among `planar`.
    """
    ops, feeds = [], {}
    for i, x in enumerate(map(narrow, operands)):
        own = layout if layout != C4 or (1 < x.ndim == np.ndim(operands[0]) and i not in planar) else "NCHW"
        # JSON has no infinities.
        if i in constants or (i > 0 and np.isfinite(x).all() and random.chance()):
            ops.append(op("Const", [], [i], "Blob", **blob(x, own)))
        else:
            ops.append(declare(i, x, own))
            feeds[f"t{i}"] = x
    return ops, feeds


def node_trial(
    random, folder, kind, operands, options=None, layout="NCHW", outputs=1, constants=(), planar=(), **comparison
):
    """One operator. `options` is the name of its table and the fields, of which those that are None are left out."""
    ops, feeds = sources(random, operands, layout, constants, planar)
    results = list(range(len(ops), len(ops) + outputs))
    table, fields = options or (None, {})
    given = {name: value for name, value in fields.items() if value is not None}
    ops.append(op(kind, list(range(len(ops))), results, table, **given))
    return net_trial(folder, graph(ops, results), feeds, **comparison)
