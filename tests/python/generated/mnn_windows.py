"""MNN's operators that slide a window over images, or sample them."""

import numpy as np

from .mnn_trials import C4, LAYOUTS, distinct, floats, image, ints, node_trial, numbers
from .trials import generates


def window(random, dilates=True):
    fields = {}
    for axis in "XY":
        fields |= {f"kernel{axis}": random.between(1, 4), f"stride{axis}": random.between(1, 3)}
        fields[f"dilate{axis}"] = random.pick(1, 1, 2) if dilates else 1
    # Where a stride exceeds the kernel, MNN's padding to the same size is negative.
    same = {f"stride{axis}": min(fields[f"stride{axis}"], fields[f"kernel{axis}"] + 1) for axis in "XY"}
    return fields | random.pick(
        {},
        {"padMode": "SAME", **same},
        {"padMode": "VALID"},
        {"padX": random.between(0, 2), "padY": random.between(0, 2)},
        {"pads": random.shape(4, 4, 0, 2)},
    )


def size_for(random, fields):
    return [(fields[f"kernel{axis}"] - 1) * fields[f"dilate{axis}"] + random.between(1, 6) for axis in "YX"]


@generates("mnn", "Convolution", "ConvolutionDepthwise", "Deconvolution", "DeconvolutionDepthwise")
def convolution(random, operator, folder):
    layout, common = random.pick(C4, *LAYOUTS), window(random)
    groups = random.pick(1, 1, 2, 3) if operator == "Convolution" else 1
    channels, filters = groups * random.between(1, 9), groups * random.between(1, 9)
    if "Depthwise" in operator:
        groups = filters = channels
    common |= {"group": groups, "inputCount": channels, "outputCount": filters}
    common |= random.pick({}, {"relu": True}, {"relu6": True})
    x = image(random, layout, channels, size_for(random, common))
    shape = [filters, channels // groups, common["kernelY"], common["kernelX"]]
    if operator.startswith("Deconvolution"):
        shape[:2] = channels, filters // groups
        x = image(random, layout, channels, random.shape(2, 2, 5, 7))
        if common.get("padMode") == "SAME":  # MNN leaves the dilation out of this padding.
            common |= {"dilateX": 1, "dilateY": 1}
        common["outPads"] = random.pick([0, 0], [random.between(0, common[f"stride{axis}"] - 1) for axis in "YX"])
    if layout == C4 and (groups == 1 or "Depthwise" in operator) and random.chance(0.3):
        operands = [x, random.array(shape), random.array([filters])]
        return node_trial(random, folder, operator, operands, ("Convolution2D", {"common": common}), C4, planar=[1])
    fields = {"common": common, "weight": numbers(random, *shape), "bias": numbers(random, filters)}
    return node_trial(random, folder, operator, [x], ("Convolution2D", fields), layout)


@generates("mnn", "Convolution3D", "ConvTranspose3D")
def convolution_3d(random, operator, folder):
    # MNN gives the size for the padding mode SAME, but does not pad.
    channels, filters, kernel = random.between(1, 5), random.between(1, 5), random.shape(3, 3, 1, 3)
    common = {"kernels": kernel, "strides": random.shape(3, 3, 1, 2), "dilates": random.shape(3, 3, 1, 2)}
    common |= {"inputCount": channels, "outputCount": filters, "pads": random.shape(*[random.pick(3, 6)] * 2, 0, 1)}
    common |= random.pick({}, {"relu": True}, {"relu6": True})
    fields = {"common": common, "weight": numbers(random, channels, filters, *kernel), "bias": numbers(random, filters)}
    x = image(random, C4, channels, random.shape(3, 3, 5, 6))
    return node_trial(random, folder, operator, [x], ("Convolution3D", fields), random.pick("NCHW", C4))


@generates("mnn", "Dilation2D")
def dilation(random, operator, folder):
    # TensorFlow has no explicit padding here. MNN pads all images but the first with zeros.
    channels, common = random.between(1, 6), window(random) | {"padMode": random.pick("SAME", "VALID")}
    common |= {"strideX": min(common["strideX"], 2), "strideY": min(common["strideY"], 2), "padX": 0, "padY": 0}
    common.pop("pads", None)
    weights = numbers(random, channels, common["kernelY"], common["kernelX"])
    fields = {"common": common | {"outputCount": channels}, "weight": weights}
    x = image(random, C4, channels, size_for(random, common), batch=1)
    return node_trial(random, folder, operator, [x], ("Convolution2D", fields), C4)


@generates("mnn", "Im2Col", "Col2Im")
def columns(random, operator, folder):
    # MNN's two operators heed neither a dilation nor a padding mode when they count the windows.
    common = window(random, dilates=False) | {"padMode": "CAFFE"}
    size = size_for(random, common)
    operands = [image(random, "NCHW", random.between(1, 3), size)]
    if operator == "Col2Im":
        pads = common.get("pads") or [common.get("padY", 0), common.get("padX", 0)] * 2
        spare = [size[i] + pads[i] + pads[i + 2] - common[f"kernel{axis}"] for i, axis in enumerate("YX")]
        windows = (spare[0] // common["strideY"] + 1) * (spare[1] // common["strideX"] + 1)
        operands = [random.array([2, 3 * common["kernelX"] * common["kernelY"], windows]), ints(size)]
    return node_trial(random, folder, operator, operands, ("Convolution2D", {"common": common}))


@generates("mnn", "Pooling")
def pooling(random, operator, folder):
    layout = random.pick(C4, *LAYOUTS)
    fields = {f"{name}{axis}": random.between(1, 4) for name in ("kernel", "stride") for axis in "XY"}
    fields |= {"type": random.pick("MAXPOOL", "AVEPOOL"), "ceilModel": random.chance()}
    fields["countType"] = random.pick("DEFAULT", "INCLUDE_PADDING", "EXCLUDE_PADDING")
    pads = random.shape(4, 4, 0, 2)
    symmetric = {"padY": pads[0], "padX": pads[1]}
    padding = random.pick({}, {"padType": "SAME"}, {"padType": "VALID"}, symmetric, symmetric, {"pads": pads})
    fields |= {"isGlobal": True} if random.chance(0.1) else padding
    # MNN counts the padding before an axis in place of that after it.
    if fields["countType"] == "INCLUDE_PADDING" and ("pads" in fields or fields.get("padType") == "SAME"):
        fields |= {"pads": pads[:2] * 2, "padType": "CAFFE"}
    return node_trial(random, folder, operator, [image(random, layout)], ("Pool", fields), layout)


@generates("mnn", "Pooling")
def pooling_with_positions(random, operator, folder):
    fields = {f"{name}{axis}": random.between(1, 3) for name in ("kernel", "stride") for axis in "XY"}
    x = distinct(random, [1, random.between(1, 4), *random.shape(2, 2, 3, 7)])
    return node_trial(random, folder, operator, [x], ("Pool", fields | {"ceilModel": False}), C4, 2)


@generates("mnn", "Pooling3D")
def pooling_3d(random, operator, folder):
    kernel, kind = random.shape(3, 3, 1, 3), random.pick("MAXPOOL", "AVEPOOL")
    if random.chance(0.3):
        x = image(random, C4, size=random.shape(1, 3), batch=1)
        return node_trial(random, folder, operator, [x], ("Pool3D", {"type": kind, "isGlobal": True}), C4)
    mode = random.pick("CAFFE", "CAFFE", "VALID", "SAME")
    pads = [random.between(0, size - 1) * (mode == "CAFFE") for size in kernel]
    fields = {"type": kind, "kernels": kernel, "strides": random.shape(3, 3, 1, 3), "pads": pads, "padType": mode}
    # MNN writes every volume of a batch over the first.
    x = image(random, C4, size=random.shape(3, 3, 3, 6), batch=1)
    return node_trial(random, folder, operator, [x], ("Pool3D", fields), C4)


COORDINATES = ("NotSet", "AlignCorners", "HalfPixels", "PytorchHalfPixels", "Asymmetric", "TensorflowHalfPixels")


@generates("mnn", "Interp")
def interp(random, operator, folder):
    layout, kind = random.pick(C4, *LAYOUTS), random.pick(1, 1, 2, 3, 4, 4)
    fields = {"resizeType": kind, "ctm": random.pick("NotSet", *COORDINATES)}
    fields |= random.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})
    size = random.shape(2, 2, 2, 40)
    # MNN's cubic filter slips before the first pixel's centre, which only enlarging reaches.
    wanted = [random.between(2, extent if kind == 3 else 60) for extent in size]
    factors = [random.pick(0.5, 0.6, 0.7, 1, *([] if kind == 3 else [1.1, 1.5, 2, 2.3, 3])) for _ in size]
    x = image(random, layout, random.between(1, 2), size)
    forms = [
        ({"outputHeight": wanted[0], "outputWidth": wanted[1]}, []),
        ({"heightScale": factors[0], "widthScale": factors[1]}, []),
        ({}, [ints(wanted)]),
    ]
    if layout != "NHWC":
        # Without a coordinate mode, MNN aligns no corners if the operand has factors.
        forms += [({}, [ints([*x.shape[:2], *wanted])]), ({"alignCorners": False}, [floats([1, 1, *factors])])]
    more, operands = random.pick(*forms)
    return node_trial(random, folder, operator, [x, *operands], ("Interp", fields | more), layout)


@generates("mnn", "Interp3D")
def interp_3d(random, operator, folder):
    x = image(random, C4, random.between(1, 4), random.shape(3, 3), 1)
    fields = {"resizeType": random.pick(1, 4), "ctm": random.pick("AlignCorners", "HalfPixels", "Asymmetric")}
    wanted, kind = random.shape(3, 3, 1, 9), random.pick(operator, "Interp")
    if kind == operator:  # MNN makes this operator of the other, with the steps worked out.
        steps = (x.shape[2:] / floats(wanted)).tolist()
        fields |= dict(zip(("depthScale", "heightScale", "widthScale"), steps, strict=True)) | {"ctm": "Asymmetric"}
    return node_trial(random, folder, kind, [x, ints([*x.shape[:2], *wanted])], ("Interp", fields), C4)


@generates("mnn", "Resize")
def zoom(random, operator, folder):
    fields = {name: random.pick(0.7, 1, 1.5, 2, 2.3) for name in ("xScale", "yScale")}
    x = image(random, C4, size=random.shape(2, 2, 2, 10))
    return node_trial(random, folder, operator, [x], (operator, fields), random.pick("NCHW", C4))


@generates("mnn", "GridSample")
def grid_sample(random, operator, folder):
    rank = random.pick(2, 2, 3)
    x = image(random, C4, size=random.shape(rank, rank, 2))
    grid = random.array([len(x), *random.shape(rank, rank), rank], np.float32, -1.3, 1.3)
    fields = {"mode": random.pick("BILINEAR", "NEAREST"), "paddingMode": random.pick("ZEROS", "CLAMP")}
    options = (operator, fields | {"alignCorners": random.chance()})
    return node_trial(random, folder, operator, [x, grid], options, C4, planar=[1])


@generates("mnn", "CropAndResize")
def crop_and_resize(random, operator, folder):
    x, count = image(random, "NHWC"), random.between(1, 3)
    boxes, images = random.array([count, 4], np.float32, -0.2, 1.2), random.array([count], np.int32, 0, len(x) - 1)
    fields = {"method": random.pick("BILINEAR", "NEAREST"), "extrapolationValue": random.pick(0, 7)}
    operands = [x, boxes, images, ints(random.shape(2, 2))]
    return node_trial(random, folder, operator, operands, (operator, fields), "NHWC")


@generates("mnn", "ROIPooling", "ROIAlign")
def regions(random, operator, folder):
    x, count = image(random, C4, size=random.shape(2, 2, 4, 9)), random.between(1, 3)
    corners = random.array([count, 2], np.float32, -1, 6)
    boxes = np.concatenate([corners, corners + random.array([count, 2], np.float32, 0.2, 7)], 1)
    images = random.array([count], np.int32, 0, len(x) - 1)
    fields = {"pooledWidth": random.between(1, 3), "pooledHeight": random.between(1, 3)}
    fields["spatialScale"] = random.pick(1, 0.5, 0.3)
    operands = [x, floats(np.column_stack([images, boxes]))]
    if operator == "ROIAlign":
        fields |= {"samplingRatio": random.between(-1, 3), "aligned": random.chance()}
        fields["poolType"] = random.pick("AVEPOOL", "MAXPOOL")
        operands = random.pick(operands, [x, boxes, images])
    return node_trial(random, folder, operator, operands, ("RoiParameters", fields), C4)
