"""The operators of com.microsoft whose weights have a scale for each block, and the mixtures of experts."""

import ml_dtypes
import numpy as np

from .onnx_microsoft_fused import maybe, microsoft, tolerance_of
from .onnx_trials import node_trial

f16, f32, u8, i32 = np.float16, np.float32, np.uint8, np.int32


def div_up(count, size):
    return -(-count // size)


@microsoft("MatMulNBits")
def matmul_nbits(random, operator, folder):
    dtype, bits, block = random.pick(f32, f32, f16), random.pick(2, 4, 4, 8), random.pick(16, 32, 64, 128)
    k, n = random.pick(random.between(1, 150), block * random.between(1, 3)), random.pick(1, 5, 16, 70)
    blocks = div_up(k, block)
    zero_points = random.pick(
        None,
        random.array(random.pick([n, div_up(blocks * bits, 8)], [n * div_up(blocks * bits, 8)]), u8),
        random.array(random.pick([n, blocks], [n * blocks]), dtype, 0, 2**bits),
    )
    in_order = np.arange(k, dtype=i32) // block
    groups = random.pick(None, None, None, in_order, random.permutation(in_order), random.array(k, i32, 0, blocks - 1))
    # With g_idx, ONNX Runtime forgets packed zero points, and reads two-bit codes as four-bit ones.
    if bits == 2 or (zero_points is not None and zero_points.dtype == u8):
        groups = None
    inputs = [
        random.array([*random.shape(0, 2, random.pick(0, 1, 1, 1)), k], dtype),
        random.array([n, blocks, block * bits // 8], u8),
        random.array(random.pick([n, blocks], [n * blocks]), dtype, -0.02, 0.02),
        zero_points,
        groups,
        maybe(random, random.array(n, dtype)),
    ]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": random.pick(None, 0, 1, 4)}
    tolerance = 0.03 if attributes["accuracy_level"] == 4 else tolerance_of(dtype)
    # With int8 activations, ONNX Runtime can give zeros for constant weights whose scales are fed.
    constants = range(1, 6) if attributes["accuracy_level"] == 4 or random.chance(0.7) else []
    return node_trial(random, operator, inputs, attributes=attributes, constants=constants, tolerance=tolerance)


@microsoft("MatMulBnb4")
def matmul_bnb4(random, operator, folder):
    block, k, n = random.pick(16, 32, 64, 256), random.pick(random.between(1, 99), 128), random.between(1, 40)
    attributes = {"K": k, "N": n, "block_size": block, "quant_type": random.pick(0, 1)}
    # ONNX Runtime transposes the weights even if transB is 0.
    attributes |= {"transB": random.pick(None, 1), "training_mode": random.pick(None, 0, 1)}
    x = random.array([*random.shape(0, 2), k])
    inputs = [x, random.array(div_up(n * k, 2), u8), random.array(div_up(n * k, block), f32, 0, 2)]
    return node_trial(random, operator, inputs, attributes=attributes)


@microsoft("GatherBlockQuantized")
def gather_blocks(random, operator, folder):
    dtype = random.pick(u8, u8, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn)
    is_float, real = "float" in np.dtype(dtype).name, random.pick(f32, f16)
    shape, block = random.shape(2, 3), random.pick(16, 32)
    bits = random.pick(2, 4, 8) if dtype == u8 else 4
    axis, along = (0, -1) if dtype == u8 else (random.axis(len(shape)), random.axis(len(shape)))
    shape[along] = random.between(1, 40)
    blocks = list(shape)
    blocks[along] = div_up(shape[along] * (8 // bits if dtype == u8 else 1), block)

    def codes(extents):
        return random.array(extents, u8) if dtype == u8 else random.array(extents, i32, -6, 6).astype(dtype)

    zeros = codes([*blocks[:-1], div_up(blocks[-1] * bits, 8)] if dtype == u8 else blocks)
    indices = random.array(random.shape(0, 2), random.pick(i32, np.int64), -shape[axis] - 1, shape[axis])
    inputs = [codes(shape), indices, random.array(blocks, real), None if is_float else maybe(random, zeros)]
    attributes = {"bits": bits, "block_size": block, "gather_axis": axis, "quantize_axis": along}
    return node_trial(random, operator, inputs, attributes=attributes, constants=[0, 3], tolerance=tolerance_of(real))


def routing(random, experts):
    activation = random.pick(None, "relu", "gelu", "silu", "identity", "swiglu", "swiglu", "swiglu")
    attributes = {"k": maybe(random, random.between(1, experts)), "activation_type": activation}
    attributes |= {"normalize_routing_weights": random.pick(None, 0, 1), "use_sparse_mixer": maybe(random, 0)}
    if activation == "swiglu":
        attributes |= {"swiglu_fusion": random.pick(None, 1, 1, 1, 2), "swiglu_limit": maybe(random, 0.8)}
        attributes |= {"activation_alpha": maybe(random, 1.702), "activation_beta": maybe(random, 1.0)}
    return attributes


@microsoft("MoE", "QMoE")
def mixture_of_experts(random, operator, folder):
    experts, tokens, dtype = random.between(1, 5), random.shape(1, 2), random.pick(f32, f32, f16)
    width, inner = random.pick(32, 64), random.pick(32, 96)
    attributes = routing(random, experts)
    shapes = [experts, inner * (2 if attributes["activation_type"] == "swiglu" else 1), width], [experts, width, inner]
    scores = [int(np.prod(tokens)), experts]
    inputs = [random.array([*tokens, width], dtype), random.array(scores, dtype).round(random.pick(0, 3))]
    tolerance = tolerance_of(dtype)
    if "QMoE" not in operator:
        for shape in shapes:
            inputs += [random.array(shape, dtype) / 8, maybe(random, random.array(shape[:2], dtype))]
        return node_trial(random, operator, inputs, attributes=attributes, tolerance=tolerance)

    bits, block = random.pick(2, 4, 4, 8), random.pick(None, 16, 32)
    attributes |= {"expert_weight_bits": bits, "block_size": block, "quant_type": maybe(random, "int")}
    attributes |= {"weights_prepacked": random.pick(None, -1, 0), "accuracy_level": random.pick(None, None, 1, 4)}
    zero_points = []
    for _, rows, length in shapes:
        scales = [experts, rows, length // block] if block else [experts, rows]
        inputs += [random.array([experts, rows, length * bits // 8], u8), random.array(scales, dtype, 0, 0.5 / 2**bits)]
        inputs.append(maybe(random, random.array([experts, rows], dtype)))
        zero_points.append(maybe(random, random.array([*scales[:-1], div_up(scales[-1] * bits, 8)], u8)))
    inputs += [None] * 3 + zero_points + [None, random.pick(None, None, random.array(scores, dtype, 0.1, 1))]
    if block and (bits == 8 or attributes["accuracy_level"] == 4):
        tolerance = 0.03  # The activations are rounded to int8.
    constants = random.pick([], range(2, 13), range(2, 13))
    return node_trial(random, operator, inputs, attributes=attributes, constants=constants, tolerance=tolerance)
