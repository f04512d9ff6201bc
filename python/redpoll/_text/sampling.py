"""From logits to the next token."""

import math
import random
from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from redpoll._errors import InputError, ModelError

# How many of the latest tokens the repetition penalty counts, as in llama.cpp. Over a whole long conversation it would
# fall on every common word.
PENALTY_WINDOW = 64
# Below this a temperature leaves the best token alone, and dividing by it could overflow.
COLDEST = 1e-6
# Top-p looks first among the tokens that are within each of these shares of the best, so that it sorts few.
FLOORS = (2.0**-7, 2.0**-13, 2.0**-19, 0.0)
# A draw picks a block of tokens and then one in it, since a running sum is many times slower than a plain one.
BLOCK = 512


class Sampler:
    """Applies the penalty, the temperature, top-k, top-p and min-p, in that order."""

    def __init__(
        self,
        temperature: float,
        top_p: float,
        seed: int | None,
        top_k: int | None,
        min_p: float,
        repetition_penalty: float,
    ) -> None:
        self._temperature = check_real("temperature", temperature, 0, 1000)
        self._top_p = check_real("top_p", top_p, 0, 1)
        self._top_k = check_integer("top_k", top_k, 1)
        self._min_p = check_real("min_p", min_p, 0, 1)
        self._penalty = check_real("repetition_penalty", repetition_penalty, 0.001, 1000)
        self._random = random.Random(check_integer("seed", seed, 0))

    def __call__(self, logits: NDArray[np.float32], history: Sequence[int]) -> int:
        with np.errstate(over="ignore", under="ignore"):
            if self._penalty != 1:
                logits = logits.copy()
                recent = list(history[-PENALTY_WINDOW:])
                seen = logits[recent]
                logits[recent] = np.where(seen > 0, seen / self._penalty, seen * self._penalty)
            best = int(logits.argmax())
            if not math.isfinite(logits[best]):
                raise ModelError(f"the model gave a logit of {logits[best]}")
            if self._temperature < COLDEST:
                return best
            tokens = self._top_k_of(logits)
            weights = (logits if tokens is None else logits[tokens]) - logits[best]
            weights *= 1 / self._temperature
            np.exp(weights, out=weights)
        weights *= weights >= max(self._least_of_top_p(weights), self._min_p)
        start = BLOCK * self._draw(np.add.reduceat(weights, np.arange(0, len(weights), BLOCK)))
        drawn = start + self._draw(weights[start : start + BLOCK])
        return drawn if tokens is None else int(tokens[drawn])

    def _draw(self, weights: NDArray[np.float32]) -> int:
        sums = np.cumsum(weights, dtype=np.float64)
        return int(sums.searchsorted((1 - self._random.random()) * sums[-1]))

    def _top_k_of(self, logits: NDArray[np.float32]) -> NDArray[np.intp] | None:
        if self._top_k is None or self._top_k >= len(logits):
            return None
        least = np.partition(logits, -self._top_k)[-self._top_k]
        better = np.flatnonzero(logits > least)
        return np.concatenate([better, np.flatnonzero(logits == least)[: self._top_k - len(better)]])

    def _least_of_top_p(self, weights: NDArray[np.float32]) -> float:
        """The weight of the last token that top-p keeps, where the best has 1. Those that tie with it stay too."""
        if self._top_p == 1:
            return 0
        wanted = self._top_p * float(weights.sum())
        for floor in FLOORS:
            candidates = weights.compress(weights >= floor)
            if candidates.sum() >= wanted:
                break
        ordered = np.sort(candidates)[::-1]
        last = int(np.cumsum(ordered, dtype=np.float64).searchsorted(wanted))
        return float(ordered[min(last, len(ordered) - 1)])


def check_real(name: str, value: object, least: float, most: float) -> float:
    if not isinstance(value, Real) or value < least or not value <= most:
        raise InputError(f"{name} must be a number from {least} to {most}, but is {value!r}")
    return float(value)


def check_integer(name: str, value: object, least: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, or None, but is {value!r}")
    return int(value)
