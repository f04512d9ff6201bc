from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Quantization:
    """How stored integers map to real numbers: real = (stored - zero_point) * scale."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int
    block_size: int


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A size that varies is a name; a type or a rank that only a run tells is None."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    quantization: Quantization | None = None
    is_sequence: bool = False
    is_optional: bool = False
    key_dtype: np.dtype[Any] | None = None  # Of a map, or of a sequence of maps.


def info_from(name: str, dtype: Any, shape: Any, quantization: Any, *rest: Any) -> TensorInfo:
    if quantization is not None:
        scales, zero_points, axis, block_size = quantization
        quantization = Quantization(tuple(scales), tuple(zero_points), axis, block_size)
    return TensorInfo(name, dtype, shape, quantization, *rest)
