"""The first and last stages of MNN's object detectors."""

import numpy as np
from mnn_helpers import blob

from .mnn_trials import C4, floats, image, ints, node_trial, peer
from .trials import generates


def boxes(random, count):
    corners = random.array([count, 2], np.float32, 0, 0.5)
    return np.concatenate([corners, corners + random.array([count, 2], np.float32, 0.1, 0.5)], 1)


def scores(random, *shape):
    return random.array(shape, np.float32, 0, 1)


@generates("mnn", "PriorBox")
def prior_box(random, operator, folder):
    sizes = [random.pick(8, 12.5, 30) for _ in range(random.between(1, 2))]
    fields = {
        "minSizes": sizes,
        "maxSizes": random.pick(None, [size * 1.7 for size in sizes]),
        "aspectRatios": random.pick(None, [2], [2, 3], [1, 2], [2, 0.5]),
        "variances": [0.1, 0.1, 0.2, 0.2],
        "flip": random.chance(),
        "clip": random.chance(),
        "offset": random.pick(0, 0.5),
    }
    fields |= random.pick({}, {"imageWidth": 60, "imageHeight": 50})
    fields |= random.pick({}, {"stepWidth": 4, "stepHeight": 8})
    operands = [image(random, C4, 2, batch=1), image(random, C4, 1, random.shape(2, 2, 20, 40), 1)]
    return node_trial(random, folder, operator, operands, (operator, fields), C4)


@generates("mnn", "DetectionOutput")
def detection_output(random, operator, folder):
    count, classes = random.between(2, 20), random.between(2, 4)
    priors = np.stack([boxes(random, count), np.full([count, 4], 0.1)]).reshape(1, 2, -1, 1)
    operands = [random.array([1, 4 * count, 1, 1]), scores(random, 1, classes * count, 1, 1), floats(priors)]
    if random.chance(0.3):
        operands += [scores(random, 1, 2 * count, 1, 1), random.array([1, 4 * count, 1, 1])]
    fields = {"classCount": classes, "nmsThresholdold": random.pick(0.3, 0.6), "keepTopK": random.between(1, 12)}
    fields |= {"confidenceThreshold": random.pick(0.1, 0.5), "nmsTopK": 100, "shareLocation": 1, "codeType": 2}
    return node_trial(random, folder, operator, operands, (operator, fields), C4)


def with_unused_slots_cleared(path):
    def run(feeds):
        results = peer(path)(feeds)
        *lists, count = results.values()
        for slots in lists:
            slots[:, int(count[0]) :] = 0
        return results

    return run


@generates("mnn", "DetectionPostProcess")
def post_process(random, operator, folder):
    count, classes = random.between(2, 20), random.between(1, 4)
    fields = {"maxDetections": random.between(1, 8), "maxClassesPerDetection": 1, "numClasses": classes}
    fields |= {"nmsScoreThreshold": random.pick(0, 0.6), "iouThreshold": 0.4, "centerSizeEncoding": [10, 10, 5, 5]}
    columns = classes + random.between(0, 1)
    operands = [random.array([1, count, 4]), scores(random, 1, count, columns), boxes(random, count)]
    options = ("DetectionPostProcessParam", fields)
    return node_trial(random, folder, operator, operands, options, "NHWC", 4, peer=with_unused_slots_cleared)


@generates("mnn", "NonMaxSuppressionV2")
def suppression(random, operator, folder):
    count = random.between(1, 20)
    bounds = [floats(random.pick(0.1, 0.5)), floats(random.pick(0, 0.5))][: random.between(0, 2)]
    operands = [boxes(random, count), scores(random, count), ints(random.between(1, 12)), *bounds]
    return node_trial(random, folder, operator, operands, random.pick(None, (operator, {})))


@generates("mnn", "Proposal")
def proposal(random, operator, folder):
    ratios, scales = random.pick([1.0], [0.5, 1, 2]), random.pick([2.0], [1.0, 3.0])
    size, anchors = random.shape(2, 2, 3, 6), len(ratios) * len(scales)
    fields = {"featStride": 8, "baseSize": random.pick(8, 16), "minSize": random.pick(0, 4, 12)}
    fields |= {"preNmsTopN": random.pick(10, 300), "afterNmsTopN": random.between(1, 8), "nmsThreshold": 0.5}
    fields |= {"ratios": blob(ratios), "scales": blob(scales)}
    picture = floats([size[0] * 8, size[1] * 8, 1]).reshape(1, 3, 1, 1)
    operands = [scores(random, 1, 2 * anchors, *size), random.array([1, 4 * anchors, *size]) / 4, picture]
    return node_trial(random, folder, operator, operands, (operator, fields), C4)
