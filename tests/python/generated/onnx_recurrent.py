"""ONNX's recurrent layers."""

import numpy as np

from .onnx_general_trials import reference
from .onnx_layer_trials import any_version, float_type, layer_trial
from .trials import generates

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
# With the number of parameters that each takes.
ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1, "ThresholdedRelu": 1}
ACTIVATIONS |= {"Elu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}


def operands(random, operator, directions, width, dtype):
    steps, rows, size, gates = random.between(1, 5), random.between(1, 4), random.between(1, 6), GATES[operator]

    def some(*shape):
        return random.array(shape, dtype, -0.5, 0.5)

    inputs = [some(steps, rows, size), some(directions, gates * width, size), some(directions, gates * width, width)]
    optional = [some(directions, 2 * gates * width), random.array([rows], np.int32, 0, steps)]
    optional.append(some(directions, rows, width))
    if operator == "LSTM":
        optional += [some(directions, rows, width), some(directions, 3 * width)]
    return inputs + [random.pick(None, x) for x in optional]


def activations(random, count):
    names = [random.pick(*ACTIVATIONS) for _ in range(count)]
    attributes = {"activations": names}
    # ONNX Runtime's defaults for these are zeros, and not those of the operators of the same names.
    if random.chance() or {"Affine", "ScaledTanh", "ThresholdedRelu"} & set(names):
        for least, name in enumerate(["activation_alpha", "activation_beta"], 1):
            attributes[name] = [random.uniform(0.1, 0.9) for n in names if ACTIVATIONS[n] >= least] or None
    return attributes


@generates("onnx", *GATES)
def recurrent(random, operator, _):
    direction, width = random.pick(None, "forward", "reverse", "bidirectional"), random.pick(1, 3, 8, 19)
    directions = 2 if direction == "bidirectional" else 1
    inputs = operands(random, operator, directions, width, float_type(random))
    if inputs[4] is not None and random.chance():
        inputs[0][np.arange(len(inputs[0]))[:, None] >= inputs[4]] = np.nan
    attributes = {"direction": direction, "hidden_size": width, "clip": random.pick(None, None, 0.4)}
    if random.chance():
        attributes |= activations(random, directions * FUNCTIONS[operator])
    if operator != "RNN":
        attributes["input_forget" if operator == "LSTM" else "linear_before_reset"] = random.pick(None, 0, 1)
    outputs = random.pick(1, 2, ["", "y1"], *([3, 3, ["", "", "y2"]] if operator == "LSTM" else []))
    return layer_trial(random, operator, inputs, any_version(random, operator), attributes, outputs=outputs)


@generates("onnx", *GATES)
def batch_first(random, operator, _):
    """ONNX Runtime lacks this layout, and doubles."""
    width = random.pick(1, 3, 8)
    inputs = operands(random, operator, 1, width, random.pick(np.float32, np.float64))
    inputs[4] = None
    inputs = [x.swapaxes(0, 1).copy() if i in (0, 5, 6) and x is not None else x for i, x in enumerate(inputs)]
    attributes = {"hidden_size": width, "layout": 1}
    return layer_trial(random, operator, inputs, 22, attributes, outputs=2, peer=reference)
