"""Sampling and stop strings, apart from any model."""

import numpy as np
import pytest
import redpoll
from hypothesis import given, settings
from hypothesis import strategies as st
from redpoll._text.sampling import PENALTY_WINDOW, Sampler
from redpoll._text.stops import until_stop

CHANCES = np.array([0.4, 0.3, 0.15, 0.1, 0.05])
PLACES = [1500, 3, 511, 512, 1999]


def sampler(temperature=1, top_p=1, seed=0, top_k=None, min_p=0, repetition_penalty=1):
    return Sampler(temperature, top_p, seed, top_k, min_p, repetition_penalty)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, CHANCES),
        ({"temperature": 0.5}, CHANCES**2),
        ({"temperature": 0}, [1, 0, 0, 0, 0]),
        ({"temperature": 1e-300}, [1, 0, 0, 0, 0]),
        ({"top_k": 2}, [4, 3, 0, 0, 0]),
        ({"top_k": 10**9}, CHANCES),
        ({"top_p": 0.8}, [4, 3, 1.5, 0, 0]),
        ({"top_p": 0}, [1, 0, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.8}, [4, 3, 0, 0, 0]),
        ({"temperature": 0.5, "top_p": 0.8}, [16, 9, 0, 0, 0]),
        ({"min_p": 0.2}, [4, 3, 1.5, 1, 0]),
        ({"min_p": 1}, [1, 0, 0, 0, 0]),
    ],
)
def test_tokens_are_drawn_with_their_chances(options, weights):
    logits = np.full(2000, -np.inf, np.float32)
    logits[PLACES] = np.log(CHANCES) + 100
    draw = sampler(**options)
    shares = np.bincount([draw(logits, []) for _ in range(2000)], minlength=2000)[PLACES] / 2000
    assert shares.sum() == pytest.approx(1)
    assert list(shares > 0) == list(np.array(weights) > 0)
    np.testing.assert_allclose(shares, weights / np.sum(weights), atol=0.04)


@pytest.mark.parametrize("spread", [0.1, 2, 4, 10])
@pytest.mark.parametrize("top_p", [0.3, 0.9, 0.999])
def test_top_p_keeps_what_a_full_sort_would(spread, top_p):
    logits = np.random.default_rng(0).normal(0, spread, 50_000)
    weights = np.exp(logits - logits.max()).astype(np.float32)
    sums = np.sort(weights)[::-1].cumsum(dtype=np.float64)
    kept = (weights >= sampler(top_p=top_p)._least_of_top_p(weights)).sum()
    assert kept == pytest.approx((sums < top_p * sums[-1]).sum() + 1, rel=1e-3)


def test_top_k_keeps_no_more_among_equals():
    draw = sampler(top_k=3)
    assert len({draw(np.zeros(100, np.float32), []) for _ in range(200)}) == 3


@pytest.mark.parametrize("logits", [[3, 2, 0], [-2, -3, -9]])
def test_the_penalty_lowers_recent_tokens_once(logits):
    logits = np.array(logits, np.float32)
    assert sampler(0, repetition_penalty=2)(logits, [0]) == 1
    assert sampler(0, repetition_penalty=1.4)(logits, [0, 0, 0]) == 0
    assert sampler(0, repetition_penalty=2)(logits, [0] + [2] * PENALTY_WINDOW) == 0


@pytest.mark.parametrize("logits", [[1, np.nan], [1, np.inf], [-np.inf, -np.inf]])
def test_logits_that_are_no_numbers_are_an_error(logits):
    with pytest.raises(redpoll.ModelError, match="logit"):
        sampler()(np.array(logits, np.float32), [])


@settings(deadline=None)
@given(st.lists(st.text("abc", max_size=3)), st.lists(st.text("abc", min_size=1, max_size=4), max_size=3))
def test_a_stop_is_found_however_the_text_is_cut(pieces, stops):
    text = ""
    for piece in pieces:
        text += piece
        if found := [text.index(stop) for stop in stops if stop in text]:
            text = text[: min(found)]
            break
    given_out = list(until_stop(pieces, stops))
    assert "".join(given_out) == text and all(given_out)


def test_only_what_may_start_a_stop_is_held_back():
    assert list(until_stop(["one E", "N", "d E", "ND two"], ["END"])) == ["one ", "ENd "]
