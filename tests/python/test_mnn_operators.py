"""One small graph for each of MNN's operators, against MNN itself."""

import math

import numpy as np
import pytest
import redpoll
from mnn_helpers import Case, blob
from onnx_helpers import noise
from redpoll import _native

C4 = "NC4HW4"
X, IMAGE, VOLUME = noise(2, 3, 4), noise(2, 6, 7, 8), noise(1, 4, 4, 5, 6)
UNIT = np.tanh(X) * 0.95
INTEGERS = np.arange(-7, 17, dtype=np.int32).reshape(2, 3, 4)
DIVISORS = np.array([3, -2, 5, 1], np.int32)
SIGNS = INTEGERS % 3 == 0
BYTES = noise(1, 4, 6, 5, dtype=np.uint8)
CORNERS = np.abs(noise(20, 2)) * 0.3
BOXES = np.concatenate([CORNERS, CORNERS + 0.3], 1)


def numbers(*shape, seed=1, scale=0.3):
    return (noise(*shape, seed=seed) * scale).ravel().tolist()


def ints(*values):
    return np.array(values, np.int32)


def unary_cases():
    positive = "SQRT RSQRT LOG LOG1P RECIPROCAL ACOSH"
    others = (
        "ABS NEG FLOOR CEIL SQUARE EXP SIN COS TAN ASIN ACOS ATAN BNLL SINH ASINH ATANH SIGN ROUND COSH ERF ERFC "
        "ERFINV EXPM1 SIGMOID TANH HARDSWISH GELU GELU_STANDARD SILU"
    )
    for name in (positive + " " + others).split():
        x = np.abs(X) + 1 if name in positive.split() else UNIT
        yield Case("UnaryOp", [x], "UnaryOp", {"opType": name}, tolerance=1e-3)
    edges = np.array([-1, 1, 0, math.erf(2)], np.float32)
    yield Case("UnaryOp", [edges], "UnaryOp", {"opType": "ERFINV"}, want=[[-np.inf, np.inf, 0, 2]])


def binary_cases():
    both = "ADD SUB MUL REALDIV MINIMUM MAXIMUM GREATER GREATER_EQUAL LESS FLOORDIV SquaredDifference EQUAL LESS_EQUAL"
    both += " FLOORMOD MOD NOTEQUAL"
    for name in [*both.split(), "ATAN2"]:
        other = noise(2, 3, 4, seed=1)
        yield Case("BinaryOp", [X, other], "BinaryOp", {"opType": name}, want=[other > X] if name == "LESS" else None)
    for name in [*both.split(), "BITWISE_AND", "BITWISE_OR", "BITWISE_XOR"]:
        yield Case("BinaryOp", [INTEGERS, DIVISORS], "BinaryOp", {"opType": name})
    for name in ("LOGICALOR", "LOGICALXOR", "LEFTSHIFT", "RIGHTSHIFT"):
        yield Case("BinaryOp", [SIGNS, INTEGERS % 2], "BinaryOp", {"opType": name})
    yield Case("BinaryOp", [np.abs(X), UNIT], "BinaryOp", {"opType": "POW"})
    yield Case("BinaryOp", [X, UNIT], "BinaryOp", {"opType": "MUL_SILU"}, tolerance=1e-3)
    yield Case("BinaryOp", [0.5, IMAGE], "BinaryOp", {"opType": "SUB", "activationType": 1}, C4)
    for name in ("PROD", "SUM", "MAXIMUM", "SUB"):
        yield Case("Eltwise", [X, UNIT, -X], "Eltwise", {"type": name})
    yield Case("Eltwise", [X, UNIT], "Eltwise", {"type": "SUM", "coeff": [2, -1]}, want=[2 * X - UNIT])


def elementwise_cases():
    yield Case("ReLU", [X], "Relu", {})
    yield Case("ReLU", [X], "Relu", {"slope": 0.1})
    yield Case("ReLU6", [X * 5], "Relu6", {})
    yield Case("ReLU6", [X], "Relu6", {"minValue": -0.5, "maxValue": 0.25})
    yield Case("PReLU", [IMAGE], "PRelu", {"slopeCount": 6, "slope": numbers(6)}, C4)
    yield Case("ELU", [X], "ELU", {"alpha": 0.7})
    yield Case("Selu", [X], "Selu", {"alpha": 1.6, "scale": 1.05})
    yield Case("Threshold", [X], "ELU", {"alpha": 0.2})
    yield Case("Sigmoid", [X], tolerance=1e-3)
    yield Case("TanH", [X], tolerance=1e-3)
    yield Case("Select", [SIGNS, X, UNIT])
    yield Case("SpatialProduct", [IMAGE, noise(2, 1, 7, 8)], layout=C4)
    for element in ("DT_INT32", "DT_INT64", "DT_BOOL"):
        yield Case("Cast", [X * 3], "CastParam", {"dstT": element})
    yield Case("Cast", [BYTES], "CastParam", {"dstT": "DT_FLOAT"})
    yield Case("CastLike", [INTEGERS, X])
    yield Case("Identity", [X, INTEGERS], outputs=2)
    yield Case("Dropout", [X], want=[X])


def convolution(kind, filters, per_filter, operands=(), **common):
    common = {"kernelY": 3, "kernelX": 2, "outputCount": filters, "inputCount": 6, **common}
    arrays = {} if operands else {"weight": numbers(filters, per_filter, 3, 2), "bias": numbers(filters)}
    return Case(kind, [IMAGE, *operands], "Convolution2D", {"common": common, **arrays}, C4)


def convolution_cases():
    for kind in ("Convolution", "Deconvolution"):
        yield convolution(kind, 5, 6, padX=1, strideY=2, relu=True)
        yield convolution(kind, 5, 6, padMode="SAME", strideX=2, strideY=2, relu6=True)
        yield convolution(kind, 5, 6, padMode="VALID", dilateY=2)
        yield convolution(kind, 5, 6, pads=[0, 1, 2, 0], outPads=[1, 0], strideY=2)
        yield convolution(kind + "Depthwise", 6, 1, group=6, padY=1, strideX=2)
        yield convolution(kind, 6, 6, [noise(6, 6, 3, 2).tolist(), numbers(6)])
    yield convolution("Convolution", 4, 3, group=2)
    sized = convolution("Deconvolution", 5, 6, padMode="SAME", strideX=2, strideY=2, hasOutputShape=True)
    sized.operands.append([2, 13, 16, 5])
    yield sized
    yield convolution("Dilation2D", 6, 1, padMode="VALID", strideX=2)
    common = {"kernels": [2, 3, 2], "strides": [1, 2, 1], "dilates": [1, 1, 1], "pads": [0, 1, 1], "inputCount": 4}
    arrays = {"common": common | {"outputCount": 3}, "weight": numbers(3, 4, 12), "bias": numbers(3)}
    yield Case("Convolution3D", [VOLUME], "Convolution3D", arrays, C4)
    yield Case("ConvTranspose3D", [VOLUME], "Convolution3D", arrays, C4)
    window = {"common": {"kernelX": 2, "kernelY": 3, "padY": 1, "strideX": 2}}
    yield Case("Im2Col", [IMAGE], "Convolution2D", window)
    yield Case("Col2Im", [noise(2, 12, 15), [5, 6]], "Convolution2D", window)


def pooling_cases():
    for kind in ("MAXPOOL", "AVEPOOL"):
        window = {"type": kind, "kernelX": 3, "kernelY": 3, "strideX": 2, "strideY": 2}
        for more in (
            {},
            {"padX": 1, "padY": 1},
            {"ceilModel": False, "pads": [1, 0, 1, 2]},
            {"ceilModel": False, "pads": [1, 1, 1, 1], "countType": "INCLUDE_PADDING"},
            {"padType": "SAME"},
            {"padType": "VALID", "kernelX": 9},
            {"isGlobal": True},
        ):
            yield Case("Pooling", [IMAGE], "Pool", window | more, C4)
        yield Case("Pooling", [IMAGE], "Pool", window, "NHWC")
        cube = {"type": kind, "kernels": [2, 3, 2], "strides": [2, 1, 2], "pads": [0, 1, 0]}
        yield Case("Pooling3D", [VOLUME], "Pool3D", cube, C4)
        yield Case("Pooling3D", [X], "Pool3D", {"type": kind, "isGlobal": True}, C4)
    yield Case("Pooling", [IMAGE], "Pool", {"kernelX": 2, "kernelY": 3, "strideX": 2, "strideY": 2}, C4, outputs=2)


def normalization_cases():
    yield Case("Scale", [IMAGE], "Scale", {"channels": 6, "scaleData": numbers(6), "biasData": numbers(6, seed=2)}, C4)
    for axes, size, more in ([-1], 8, {}), ([2, 3], 56, {}), ([1], 6, {}), ([-1], 8, {"useRMSNorm": True}):
        fields = {"axis": axes, "epsilon": 1e-3, "gamma": numbers(size), "beta": numbers(size, seed=2), **more}
        yield Case("LayerNorm", [IMAGE], "LayerNorm", fields)
    yield Case("LayerNorm", [IMAGE], "LayerNorm", {"axis": [-1], "epsilon": 1e-3, "group": 3})
    for across in (0, 1):
        yield Case("Normalize", [IMAGE], "Normalize", {"acrossSpatial": across, "eps": 0.1, "scale": numbers(6)}, C4)
        yield Case("LRN", [IMAGE], "LRN", {"regionType": across, "localSize": 3, "alpha": 0.5, "beta": 0.75}, C4)
    mean, variance = IMAGE.mean((2, 3), keepdims=True), IMAGE.var((2, 3), keepdims=True)
    yield Case("Moments", [IMAGE], "MomentsParam", {"dim": [2, 3]}, C4, outputs=2, want=[mean, variance])
    affine = {"slopeData": [2] * 6, "biasData": [1] * 6}
    want = (IMAGE - mean) / np.sqrt(variance + 1e-3) * 2 + 1
    yield Case("InstanceNorm", [IMAGE, mean, variance], "BatchNorm", affine, C4, want=[want])
    fields = affine | {"meanData": [3] * 6, "varData": [3.999] * 6}
    yield Case("BatchNorm", [IMAGE], "BatchNorm", fields, C4, want=[IMAGE - 2])
    for axis, layout in (1, C4), (-1, "NHWC"):
        yield Case("Softmax", [IMAGE], "Axis", {"axis": axis}, layout)
    yield Case("CosineSimilarity", [X, noise(2, 3, 4, seed=1), 1])


def reduction_cases():
    for name in ("SUM", "MEAN", "MAXIMUM", "MINIMUM", "PROD"):
        yield Case("Reduction", [X], "ReductionParam", {"operation": name, "dim": [1], "keepDims": True})
    for name, terms in ("ASUM", np.abs(X)), ("SUMSQ", X * X):
        yield Case("Reduction", [X], "ReductionParam", {"operation": name, "dim": [1]}, want=[terms.sum(1)])
    for name in ("ANY", "ALL"):
        yield Case("Reduction", [SIGNS], "ReductionParam", {"operation": name, "dim": [0]})
    yield Case("Reduction", [X], "ReductionParam", {"operation": "MEAN"})
    yield Case("Reduction", [INTEGERS, ints(0, -1)], "ReductionParam", {})
    for kind in ("ArgMax", "ArgMin"):
        yield Case(kind, [X], "ArgMax", {"axis": -2})
    scores = np.abs(noise(1, 9, 1, 1)) / 9
    yield Case("ArgMax", [scores], "ArgMax", {"topK": 4, "outMaxVal": 1, "softmaxThreshold": 1}, C4)
    yield Case("ArgMax", [IMAGE], "ArgMax", {"topK": 1, "axis": 1}, C4, want=[IMAGE.argmax(1, keepdims=True) * 1.0])
    yield Case("TopKV2", [X, 2], outputs=2)
    yield Case("TopKV2", [X, 2, 1], "TopKV2", {"largest": False}, outputs=2)
    yield Case("CumSum", [X, 1], "CumSum", {"exclusive": True, "reverse": True})
    yield Case("CumProd", [X], "Axis", {"axis": 2})
    yield Case("Segment", [noise(5, 3), ints(0, 0, 1, 2, 2)])


def product_cases():
    yield Case("MatMul", [noise(4, 3), noise(5, 4), numbers(5)], "MatMul", {"transposeA": True, "transposeB": True})
    yield Case("MatMul", [X, noise(4)], "MatMul", {})
    yield Case("BatchMatMul", [X, noise(2, 5, 4)], "BatchMatMulParam", {"adjY": True})
    fields = {"outputCount": 5, "weight": numbers(5, 12), "bias": numbers(5)}
    want = X.reshape(2, 12) @ np.reshape(fields["weight"], (5, 12)).T + fields["bias"]
    yield Case("InnerProduct", [X], "InnerProduct", fields, want=[want[..., None]])
    yield Case("Det", [noise(2, 3, 3)])
    for one_sided in (True, False):
        yield Case("Stft", [noise(2, 40, 1), 6, numbers(16)], "StftParam", {"abs": one_sided})
    heads = [noise(1, 5, 4, 16), noise(1, 5, 2, 16), noise(1, 5, 2, 16, seed=1)]
    for rest in [], [noise(1, 1, 5, 5)], [noise(1, 1, 5, 5), noise(4)]:
        yield Case("Attention", heads + rest, "AttentionParam", {"kv_cache": False}, tolerance=1e-3)


def recurrent_cases():
    steps, state = noise(5, 2, 3), noise(2, 2, 4)
    for kind, gates, outputs in ("LSTM", 4, 3), ("RNN", 1, 2):
        weights = [noise(2, 4 * gates, 3), noise(2, 4 * gates, 4), noise(2, 4 * gates)]
        operands = [steps, *weights, *[state, -state][: outputs - 1]]
        yield Case(kind, operands, "LSTM", {"outputCount": 4}, outputs=outputs, tolerance=1e-3)
    apart = {"weightI": blob(numbers(48)), "weightH": blob(numbers(64)), "bias": blob(numbers(16))}
    for arrays in apart, {"weightI": blob(numbers(144))}:
        yield Case("LSTM", [noise(2, 5, 1, 3)], "LSTM", {"outputCount": 4, **arrays}, tolerance=1e-3)
    for resets_product in (False, True):
        shapes = [(7, 8), (1, 8), (7, 4), (1, 4), (1, 12)]
        weights = [noise(*shape, seed=seed) for seed in (0, 1) for shape in shapes]
        fields = {
            "numUnits": 4,
            "isBidirectionalRNN": True,
            "keepAllOutputs": True,
            "linearBeforeReset": resets_product,
        }
        yield Case("RNNSequenceGRU", [steps, *weights, state], "RNNParam", fields, tolerance=1e-3)
    operands = [noise(2, 3), *state, noise(7, 16), *noise(3, 4), noise(16)]
    yield Case("LSTMBlockCell", operands, "LSTMBlockCell", {"cell_clip": -1}, outputs=7, tolerance=1e-3)


def shape_cases():
    for layout in ("NCHW", "NHWC", C4):
        yield Case("Shape", [IMAGE], layout=layout)
        for target in ("NCHW", "NHWC", C4):
            yield Case("ConvertTensor", [IMAGE], "TensorConvertInfo", {"dest": target}, layout)
        for kind, x in ("DepthToSpace", noise(1, 8, 4, 4)), ("SpaceToDepth", noise(1, 2, 4, 6)):
            for mode in ("DCR", "CRD"):
                yield Case(kind, [x], "DepthSpaceParam", {"blockSize": 2, "mode": mode}, layout)
    padded = np.pad(IMAGE, [(0, 0), (0, 0), (1, 0), (0, 1)])
    phases = np.concatenate([padded[:, :, row::2, column::3] for row in range(2) for column in range(3)])
    blocks = {"blockShape": blob([2, 3]), "padding": blob([[1, 0], [0, 1]])}
    yield Case("SpaceToBatchND", [IMAGE], "SpaceBatch", blocks, C4, want=[phases])
    operands = [np.moveaxis(phases, 1, -1), [2, 3], [[1, 0], [0, 1]]]
    yield Case("BatchToSpaceND", operands, layout="NHWC", want=[np.moveaxis(IMAGE, 1, -1)])
    yield Case("Shape", [IMAGE], "ShapeParam", {"hasStart": True, "start": -3, "hasEnd": True, "end": 3}, "NHWC")
    yield Case("Size", [X])
    yield Case("Rank", [X])
    for order in ("NCHW", "NHWC"):
        yield Case("Reshape", [IMAGE], "Reshape", {"dims": [0, 4, -1, 3], "dimType": order}, C4)
        yield Case("Reshape", [IMAGE, [2, 4, -1, 3]], "Reshape", {"dimType": order}, C4)
    yield Case("Flatten", [IMAGE], "Flatten", {"axis": 2})
    yield Case("Flatten", [IMAGE], "Flatten", {"axis": 1, "endAxis": -1})
    yield Case("Squeeze", [noise(1, 3, 1)], "SqueezeParam", {})
    yield Case("Squeeze", [noise(1, 3, 1), ints(-1)], "SqueezeParam", {})
    yield Case("Unsqueeze", [X], "SqueezeParam", {"squeezeDims": [0, -1]})
    yield Case("ExpandDims", [X], "ExpandDims", {"axis": -2})
    yield Case("ExpandDims", [X, ints(1)], "ExpandDims", {})
    yield Case("Permute", [IMAGE], "Permute", {"dims": [0, 2, 3, 1]}, C4)
    yield Case("Permute", [X], "Permute", {})
    yield Case("Transpose", [X, ints(1, 2, 0)], "Transpose", {})
    yield Case("BroadcastTo", [noise(3, 1), ints(2, 1, 4)])
    yield Case("BroadcastTo", [noise(3), ints(3, 2, 3)], "Axis", {"axis": 1})
    yield Case("Tile", [X, ints(2, 1, 3)])


def slice_cases():
    yield Case("Concat", [IMAGE, noise(2, 3, 7, 8)], "Axis", {"axis": 1}, C4)
    yield Case("Pack", [X, UNIT], "PackParam", {"axis": -1})
    yield Case("Unpack", [X], "Axis", {"axis": 1}, outputs=3)
    for source, points in (
        ("CAFFE", [3]),
        ("TENSORFLOW", [2]),
        ("TENSORFLOW", [-1, 3]),
        ("ONNX", [1, 7]),
        ("TORCH", [4]),
    ):
        yield Case("Slice", [IMAGE], "Slice", {"axis": 3, "slicePoints": points, "sourceType": source}, outputs=2)
    yield Case("Slice", [IMAGE, ints(2, 5)], "Slice", {"axis": -2, "sourceType": "ONNX"}, outputs=2)
    yield Case("SliceTf", [X, ints(1, -2, 0), ints(1, -1, 3)])
    for masks in {}, {"beginMask": 2, "endMask": 1}, {"shrinkAxisMask": 1}, {"ellipsisMask": 1}, {"newAxisMask": 2}:
        yield Case("StridedSlice", [IMAGE, ints(1, 1), ints(2, -1), ints(1, 2)], "StridedSliceParam", masks)
    yield Case("StridedSlice", [X, [0, 1], [1, 3], [1, 1], noise(4)], "StridedSliceParam", {})
    operands = [IMAGE, [5, 1], [0, 2**31 - 1], [-1, 1], [-2, 2]]
    yield Case("StridedSlice", operands, "StridedSliceParam", {"fromType": 1}, want=[IMAGE[:, 1::2, :, 5:0:-2]])
    yield Case("Crop", [IMAGE, noise(2, 6, 4, 5)], "Crop", {"offset": [1, 2]}, C4)
    for mode in ("CONSTANT", "REFLECT", "SYMMETRIC", "EDGE"):
        yield Case("Padding", [X, [[0, 0], [1, 2], [2, 0]]], "PadParam", {"mode": mode})
    yield Case("Padding", [X, ints(0, 0, 1, 2, 2, 0), 1.5], "PadParam", {})
    yield Case("Reverse", [X, 1])
    want = np.stack([X[0, ::-1], X[1, [1, 0, 2]]])
    yield Case("ReverseSequence", [X, ints(3, 2)], "ReverseSequenceParam", {"seqDim": 1}, want=[want])


def indexing_cases():
    yield Case("Gather", [X, ints(1, 0, 1)])
    yield Case("GatherV2", [X, ints(3, 0), -1])
    yield Case("GatherV2", [X, ints(2, 0)], "Axis", {"axis": 1})
    yield Case("GatherElements", [X, INTEGERS % 3, 1])
    yield Case("GatherND", [X, ints([1, 2], [0, 1])])
    yield Case("GatherND", [X, ints([2], [4])], "Axis", {"axis": 1})
    yield Case("ScatterNd", [ints([2], [0]), noise(2, 4), [3, 4]])
    yield Case("ScatterNd", [ints([2], [2]), noise(2, 4), [3, 4], X[0]], "BinaryOp", {"opType": "ADD"})
    yield Case("ScatterElements", [X[0], ints([1, 0], [2, 3]), noise(2, 2), 1], "BinaryOp", {"opType": "MUL"})
    yield Case("OneHot", [INTEGERS % 3, 3, 2.0, -1.0], "OneHotParam", {"axis": 1})
    yield Case("MatrixBandPart", [X, ints(1)[0], ints(-1)[0]])
    yield Case("Where", [SIGNS], "Extra", {})
    yield Case("Unique", [ints(4, 1, 4, 2, 1)], outputs=2)
    yield Case("SetDiff1D", [ints(4, 1, 4, 2, 7), ints(1, 7)])
    yield Case("UnravelIndex", [ints(22, 41, 37), ints(7, 6)])


def generator_cases():
    yield Case("Fill", [ints(2, 3), 1.5])
    yield Case("ZerosLike", [X])
    yield Case("EyeLike", [X[0], 1])
    yield Case("Range", [np.array(10), np.array(-3), np.array(-4)])
    yield Case("Range", [np.array(2**24 + 1), 2**24 + 6, 1], want=[np.arange(2**24 + 1, 2**24 + 6)])
    yield Case("LinSpace", [np.array(1.0), 3.0, 5])
    shape = {"key": "shape", "list": {"i": [4, 4]}}
    regions = {"key": "region", "list": {"i": [1, 0, 1, 4, 0, 0, 4, 1, 1, 3, 2, 3, 0, 0, -1, 12, 0, 0, 1, 1, 1, 4]}}
    want = np.zeros((4, 4), np.float32)
    want[:3, :2], want[3] = X[0, :2, 1:].T, UNIT[0, 0, ::-1]
    yield Case("Raster", [X, UNIT], "Extra", {"attr": [shape, regions]}, want=[want])


def image_cases():
    for kind in (1, 2, 3, 4):
        for mode in ("AlignCorners", "HalfPixels", "PytorchHalfPixels", "Asymmetric"):
            # MNN's cubic filter slips before the first pixel's centre, which only enlarging reaches.
            yield Case(
                "Interp",
                [IMAGE, [2, 6, 5, 6] if kind == 3 else [2, 6, 12, 14]],
                "Interp",
                {"resizeType": kind, "ctm": mode},
                C4,
            )
        fields = {"resizeType": kind, "halfPixelCenters": True, "outputWidth": 3, "outputHeight": 5}
        yield Case("Interp", [IMAGE], "Interp", fields, C4)
    linear = {"resizeType": 2, "ctm": "HalfPixels"}
    yield Case("Interp", [IMAGE, [1, 1, 1.7, 0.7]], "Interp", linear, C4)
    yield Case("Interp", [IMAGE, ints(9, 4)], "Interp", linear, "NHWC")
    yield Case("Interp", [X, [1.0, 1.0, 2.0]], "Interp", {"resizeType": 1}, C4, want=[X.repeat(2, 2)])
    yield Case("Interp", [IMAGE], "Interp", linear | {"widthScale": 1.5, "heightScale": 2}, C4)
    want = VOLUME.repeat(2, 2).repeat(3, 4)
    yield Case("Interp3D", [VOLUME, [1, 4, 8, 5, 18]], "Interp", {"resizeType": 1}, C4, want=[want])
    yield Case("Resize", [IMAGE], "Resize", {"xScale": 2, "yScale": 3}, C4)
    for fields in {}, {"mode": "NEAREST", "paddingMode": "CLAMP"}, {"alignCorners": True}:
        yield Case("GridSample", [IMAGE, noise(2, 3, 5, 2).tolist()], "GridSample", fields, C4)
    boxes = np.array([[0.1, 0.2, 0.8, 0.9], [-0.2, 0.5, 0.7, 1.2]])
    for method, size in ("BILINEAR", [4, 3]), ("NEAREST", [1, 3]):
        fields = {"method": method, "extrapolationValue": 7}
        yield Case("CropAndResize", [IMAGE, boxes, ints(1, 0), size], "CropAndResize", fields, "NHWC")
    regions = np.array([[1, 2, 1, 12, 9], [0, 0, 4, 6, 12]], np.float32)
    fields = {"pooledWidth": 2, "pooledHeight": 3, "spatialScale": 0.5}
    yield Case("ROIPooling", [IMAGE, regions], "RoiParameters", fields, C4)
    yield Case("ROIAlign", [IMAGE, regions], "RoiParameters", fields | {"samplingRatio": 2, "aligned": True}, C4)
    yield Case("ROIAlign", [IMAGE, regions[:, 1:], ints(0, 1)], "RoiParameters", fields, C4)


def detection_cases():
    fields = {"minSizes": [8, 12], "maxSizes": [16, 20], "aspectRatios": [2, 1], "variances": [0.1, 0.1, 0.2, 0.2]}
    for more in {"flip": True, "offset": 0.5}, {"clip": True, "stepWidth": 4, "imageHeight": 50}:
        yield Case("PriorBox", [IMAGE, noise(1, 3, 28, 40)], "PriorBox", fields | more, C4)
    priors = np.stack([BOXES, np.full_like(BOXES, 0.1)]).reshape(1, 2, 80, 1)
    operands = [noise(1, 80, 1, 1), np.abs(noise(1, 60, 1, 1)), priors]
    fields = {"classCount": 3, "nmsThresholdold": 0.4, "keepTopK": 6, "confidenceThreshold": 0.3}
    for earlier in [], [noise(1, 40, 1, 1), noise(1, 80, 1, 1, seed=1)]:
        yield Case("DetectionOutput", operands + earlier, "DetectionOutput", fields, C4)
    fields = {"maxDetections": 4, "maxClassesPerDetection": 1, "iouThreshold": 0.5, "numClasses": 3}
    fields["centerSizeEncoding"] = [10, 10, 5, 5]
    operands = [noise(1, 20, 4), noise(1, 20, 4, seed=1), BOXES]
    yield Case("DetectionPostProcess", operands, "DetectionPostProcessParam", fields, outputs=4)
    yield Case("NonMaxSuppressionV2", [BOXES, noise(20), 8, 0.3])
    yield Case("NonMaxSuppressionV2", [BOXES[None], noise(1, 2, 20), 3, 0.3, 0.1])
    fields = {"featStride": 8, "baseSize": 8, "preNmsTopN": 30, "afterNmsTopN": 5, "nmsThreshold": 0.5, "minSize": 4}
    fields |= {"ratios": blob([0.5, 1.0]), "scales": blob([2.0])}
    operands = [noise(1, 4, 5, 6), noise(1, 8, 5, 6) / 4, np.array([40, 48, 1.0]).reshape(1, 3, 1, 1)]
    yield Case("Proposal", operands, "Proposal", fields, C4)


def uint8_cases():
    def scaled(**pairs):
        return {f"{name}QuantizedParam": {"scale": scale, "zeroPoint": zero} for name, (scale, zero) in pairs.items()}

    def stored(real, scale, zero):
        return [np.clip(np.round(real / scale) + zero, 0, 255).astype(np.uint8)]

    real = (BYTES - 120.0) * 0.02
    yield Case(
        "Dequantize",
        [BYTES],
        "Dequantize",
        {"modelFormat": "TFLITE", "type": "DT_QUINT8", **scaled(input=(0.02, 120))},
        want=[real],
    )
    for mode, want in (
        ("MIN_COMBINED", BYTES / 51 - 1.01),
        ("MIN_FIRST", (BYTES - 52.0) / 51),
        ("SCALED", BYTES * (3.99 / 255)),
    ):
        yield Case("Dequantize", [BYTES, -1.01, 3.99], "Dequantize", {"mode": mode}, want=[want])
    fields = scaled(input1=(0.02, 120), input2=(0.01, 0), output=(0.03, 9)) | {"activationType": "kTfLiteActRelu"}
    yield Case(
        "QuantizedAdd",
        [BYTES, BYTES],
        "QuantizedAdd",
        fields,
        want=stored((real + BYTES * 0.01).clip(0), 0.03, 9),
        steps=1,
    )
    fields = scaled(input=(0.02, 120), output=(1 / 256, 0))
    yield Case(
        "QuantizedLogistic",
        [BYTES],
        "QuantizedLogistic",
        fields,
        want=stored(1 / (1 + np.exp(-real)), 1 / 256, 0),
        steps=1,
    )
    want = stored(np.exp(real) / np.exp(real).sum(-1, keepdims=True), 1 / 256, 0)
    yield Case(
        "QuantizedSoftmax", [BYTES], "QuantizedSoftmax", {"beta": 2, "inputScale": 0.01}, "NHWC", want=want, steps=1
    )
    fields = {"kernelX": 5, "kernelY": 6, "strideX": 1, "strideY": 1, "padType": "VALID", "outputActivationMax": 130}
    want = stored(BYTES.mean((2, 3), keepdims=True).clip(0, 130), 1, 0)
    yield Case("QuantizedAvgPool", [BYTES], "QuantizedAvgPool", fields, C4, want=want, steps=1)
    weights, bias = noise(6, 4, 4, dtype=np.uint8), [100, -2000, 0, 500]
    for kind, taps, groups, equation in (
        ("TfQuantizedConv2D", weights, 1, "nchw,hcf->nfw"),
        ("QuantizedDepthwiseConv2D", weights[:, 0], 4, "nchw,hc->ncw"),
    ):
        sums = np.einsum(equation, real, (taps - 130.0) * 0.01) + np.reshape(bias, (4, 1)) * 2e-4
        fields = scaled(input=(0.02, 120), filter=(0.01, 130), output=(0.1, 100))
        fields |= {
            "common": {"kernelY": 6, "outputCount": 4, "group": groups},
            "weight": taps.ravel().tolist(),
            "bias": bias,
        }
        yield Case(kind, [BYTES], "TfQuantizedConv2D", fields, C4, want=stored(sums[:, :, None], 0.1, 100), steps=1)
    scale = np.ptp(X) / 255
    zero = np.round(-X.min() / scale) - 128
    yield Case("DynamicQuant", [X], outputs=3, want=[np.round(X / scale + zero).astype(np.int8), [scale], [zero]])


CASES = [case for name, family in list(globals().items()) if name.endswith("_cases") for case in family()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.kind}-{(case.fields or {}).get('opType', '')}-")
def test_operator(case, tmp_path):
    case.check(tmp_path)


@pytest.mark.parametrize(("kind", "mean", "deviation"), [("RandomUniform", 2.5, 3 / 12**0.5), ("RandomNormal", 1, 4)])
def test_random_numbers_have_their_distribution(kind, mean, deviation, tmp_path):
    path, feeds = Case(kind, [ints(100, 100)], "RandomUniform", {"seed": 3, "low": 1, "high": 4}).write(tmp_path)
    draws = redpoll.load(path).run(feeds)["t1"]
    assert (draws.mean(), draws.std()) == pytest.approx((mean, deviation), abs=0.15)


def test_every_operator_has_a_case():
    elsewhere = ("Const", "If", "Input", "Random", "TensorArray", "TrainableParam", "While")
    known = {name for name in _native.operators()["mnn"] if not name.startswith(elsewhere) and "Int8" not in name}
    assert known <= {case.kind for case in CASES}


def test_logical_xor_is_true_of_any_two_numbers_that_differ(tmp_path):
    operands = [np.int32([0, 0, 1, 2, -3]), np.int32([0, 5, 1, 7, -3])]
    Case("BinaryOp", operands, "BinaryOp", {"opType": "LOGICALXOR"}).check(tmp_path)
