"""ONNX's convolutions and pools."""

from dataclasses import dataclass

import numpy as np
from onnx_helpers import onnx_runtime

from .onnx_general_trials import reference
from .onnx_layer_trials import (
    any_version,
    batch,
    float_type,
    layer_trial,
    spoil,
    with_weights_of_zero,
)
from .trials import generates


@dataclass
class Window:
    taps: np.ndarray
    strides: np.ndarray
    dilations: np.ndarray
    pads: np.ndarray  # [2, rank]
    auto_pad: str | None

    @property
    def spans(self):
        return (self.taps - 1) * self.dilations + 1

    def image(self, random, most=7):
        """Extents in which the padded window fits."""
        least = np.maximum(self.spans - (0 if self.auto_pad else self.pads.sum(0)), 1)
        return [int(n) + random.between(0, most if len(least) < 3 else 2) for n in least]

    def counts(self, image):
        return [int(n) for n in (image + self.pads.sum(0) - self.spans) // self.strides + 1]

    def attributes(self, random):
        def unless(default, values):
            return None if np.all(values == default) and random.chance() else values.ravel().tolist()

        return {
            "strides": unless(1, self.strides),
            "dilations": None if np.all(self.dilations == 1) else self.dilations.tolist(),
            "pads": None if self.auto_pad else unless(0, self.pads),
            "auto_pad": self.auto_pad,
        }


def any_window(random, rank=None, dilates=True, pads_itself=True):
    rank = rank or random.pick(1, 2, 2, 2, 3)
    taps = random.integers(1, 6 if rank < 3 else 4, rank)
    return Window(
        taps,
        random.integers(1, random.pick(2, 3, 5), rank),
        random.integers(1, random.pick(2, 2, 4) if dilates else 2, rank),
        random.integers(0, taps if random.chance(0.7) else 1, (2, rank)),
        random.pick(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER") if pads_itself else None,
    )


def without_negative_pads(window):
    """Where SAME needs less than no padding, ONNX Runtime moves the windows inwards. It also forgets dilations."""
    if window.auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        window.strides, window.dilations = np.minimum(window.strides, window.taps + 1), np.ones_like(window.taps)
    return window


def channel_counts(random):
    """Groups, and the channels and filters of each."""
    return random.pick(1, 1, 1, 2, 3, 8), random.pick(1, 1, 2, 5), random.pick(1, 1, 3, 9)


def conv_attributes(random, window, groups):
    shape = window.taps.tolist() if random.chance() else None
    return window.attributes(random) | {"kernel_shape": shape, "group": None if groups == 1 else groups}


@generates("onnx", "Conv")
def conv(random, operator, _):
    window, dtype = without_negative_pads(any_window(random)), float_type(random)
    window.pads += random.chance(0.2)
    groups, depth, filters = channel_counts(random)
    x = spoil(random, random.array([batch(random), groups * depth, *window.image(random)], dtype))
    weights = random.array([groups * filters, depth, *window.taps], dtype)
    bias = random.pick(None, random.array([groups * filters], dtype))
    attributes = conv_attributes(random, window, groups)
    return layer_trial(random, operator, [x, weights, bias], any_version(random, operator), attributes)


@generates("onnx", "ConvTranspose")
def conv_transpose(random, operator, _):
    window, dtype = any_window(random), float_type(random)
    groups, depth, filters = channel_counts(random)
    image = random.integers(1, 5, len(window.taps))
    x = spoil(random, spoil(random, random.array([batch(random), groups * depth, *image], dtype)))
    weights = random.array([groups * depth, filters, *window.taps], dtype)
    bias = random.pick(None, random.array([groups * filters], dtype))
    attributes = conv_attributes(random, window, groups)
    if random.chance():
        attributes["output_padding"] = random.integers(0, window.strides).tolist()
    if random.chance(0.3):
        uncut = (image - 1) * window.strides + window.spans
        attributes["output_shape"] = np.maximum(uncut + random.integers(-3, window.strides), 1).tolist()
    return layer_trial(random, operator, [x, weights, bias], any_version(random, operator), attributes)


@generates("onnx", "CausalConvWithState")
def causal_conv(random, operator, _):
    opset, dtype = random.pick(27, 29), float_type(random)
    dilation = random.pick(None, 1, 2, 3) if opset >= 29 else None
    rows, channels, taps = random.between(1, 2), random.between(1, 9), random.between(1, 4)
    inputs = [
        spoil(random, random.array([rows, channels, random.between(0, 9)], dtype), [np.nan]),
        random.array([channels, 1, taps], dtype),
        random.pick(None, random.array([channels], dtype)),
        random.pick(None, random.array([rows, channels, (taps - 1) * (dilation or 1)], dtype)),
    ]
    attributes = {"dilation": dilation, "activation": random.pick(None, "none", "silu", "swish")}
    return layer_trial(random, operator, inputs, opset, attributes, outputs=2, peer=reference)


@generates("onnx", "DeformConv")
def deform_conv(random, operator, _):
    window, dtype = any_window(random, 2, pads_itself=False), float_type(random, np.float64)
    groups, sets = random.between(1, 2), random.between(1, 3)
    rows, channels, filters = batch(random), groups * sets * random.between(1, 2), groups * random.between(1, 3)
    image = window.image(random, 3)
    points, counts = sets * window.taps.prod(), window.counts(image)
    offsets = 2 * random.array([rows, 2 * points, *counts], dtype)
    inputs = [
        spoil(random, random.array([rows, channels, *image], dtype)),
        random.array([filters, channels // groups, *window.taps], dtype),
        offsets.round() if random.chance(0.3) else offsets,
        random.pick(None, random.array([filters], dtype)),
        random.pick(None, random.array([rows, points, *counts], dtype)),
    ]
    attributes = conv_attributes(random, window, groups) | {"offset_group": sets, "auto_pad": None}
    return with_weights_of_zero(layer_trial(random, operator, inputs, any_version(random, operator), attributes))


@generates("onnx", "Col2Im")
def col2im(random, operator, _):
    window = any_window(random, pads_itself=False)
    image = window.image(random)
    shape = [batch(random), random.between(1, 3) * window.taps.prod(), np.prod(window.counts(image))]
    inputs = [spoil(random, random.array(shape, float_type(random))), np.array(image), window.taps]
    # With one axis or three, ONNX Runtime goes wrong for some dilations.
    peer = reference if len(image) != 2 and window.dilations.max() > 1 else onnx_runtime
    return layer_trial(random, operator, inputs, 18, window.attributes(random), peer=peer)


@generates("onnx", "AveragePool", "LpPool", "MaxPool")
def pool(random, operator, _):
    opset = any_version(random, operator)
    rounds, dilates = {"AveragePool": (10, 19), "LpPool": (18, 18), "MaxPool": (10, 10)}[operator]
    window = without_negative_pads(any_window(random, dilates=opset >= dilates))
    dtype = float_type(random, *([np.float64, np.int8, np.uint8] if operator == "MaxPool" and opset >= 12 else []))
    image = window.image(random)
    # Before version 19, ONNX Runtime counts a window's part beyond a small image as padding.
    if random.chance(0.15) and (operator != "AveragePool" or opset >= 19):
        image[0] = max(image[0] - random.between(1, 4), 1)
    x = random.array([batch(random), random.pick(1, 3, 8, 17), *image], dtype)
    attributes = window.attributes(random) | {"kernel_shape": window.taps.tolist()}
    attributes["ceil_mode"] = random.pick(None, 0, 1, 1) if opset >= rounds else None
    outputs = 1
    if operator == "AveragePool":
        attributes["count_include_pad"] = random.pick(None, 0, 1)
    elif operator == "LpPool":
        attributes["p"] = random.pick(None, 1, 2, 3)
    elif opset >= 8:
        attributes["storage_order"], outputs = random.pick(None, 0, 1), random.between(1, 2)
        x = x.round() if random.chance(0.3) else x
    # The maximum of ONNX Runtime skips a NaN in some places, and is never less than the lowest finite number.
    x = spoil(random, x, [np.inf] if operator == "MaxPool" else [np.inf, -np.inf, np.nan])
    return layer_trial(random, operator, [x], opset, attributes, outputs=outputs)


@generates("onnx", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
def global_pool(random, operator, _):
    x = random.array([batch(random), random.pick(1, 3, 16), *random.shape(1, 3)], float_type(random))
    attributes = {"p": random.pick(None, 1, 2, 3)} if operator == "GlobalLpPool" else {}
    x = spoil(random, x, [np.inf] if operator == "GlobalMaxPool" else [np.inf, -np.inf, np.nan])
    return layer_trial(random, operator, [x], any_version(random, operator, newest=21), attributes)


@generates("onnx", "MaxUnpool")
def max_unpool(random, operator, _):
    window = any_window(random, dilates=False, pads_itself=False)
    shape = [batch(random), random.between(1, 3), *window.counts(window.image(random))]
    result = np.array([*shape[:2], *((np.array(shape[2:]) - 1) * window.strides + window.taps - window.pads.sum(0))])
    result[2:] = np.maximum(result[2:], 1)
    indices = random.integers(0, max(result.prod(), 1), shape)
    result[2:] += random.integers(0, window.strides)
    inputs = [spoil(random, random.array(shape, float_type(random))), indices, random.pick(None, result)]
    attributes = window.attributes(random) | {"kernel_shape": window.taps.tolist()}
    return layer_trial(random, operator, inputs, any_version(random, operator), attributes)
