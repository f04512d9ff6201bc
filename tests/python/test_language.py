"""LanguageModel and its sequences. With quantized weights, equal tokens give equal logits to the last bit."""

import copy
import gc
import os
import pickle
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import redpoll
from gguf_helpers import random_tokens, relative_error, write_model
from numpy.testing import assert_array_equal
from onnx_helpers import COMMAND, DIGITS
from redpoll import _native

CONTEXT = 100_000
PAGE_BYTES = 64 * 2 * 2 * (16 + 16) * 2  # Positions, layers, heads, a key and a value, and float16.


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("language") / "model.gguf", kind="Q4_0", context=CONTEXT)


@pytest.fixture(scope="module")
def lm(path):
    return redpoll.LanguageModel(path)


def alone(lm, tokens):
    return lm.start().append(tokens)


def test_a_sequence(lm):
    sequence = lm.start()
    logits = sequence.append([1, 42, 7])
    assert (logits.dtype, logits.shape, logits.flags.writeable) == (np.float32, (100,), True)
    assert (len(sequence), lm.vocabulary, lm.context) == (3, 100, CONTEXT)
    for tokens in (1, 42, 7), np.array([1, 42, 7], np.uint8), iter([1, 42, 7]):
        assert_array_equal(alone(lm, tokens), logits)
    assert not np.allclose(alone(lm, [42, 1, 7]), logits)


def test_the_kernels_agree_with_the_plain_evaluation(tmp_path):
    path = str(write_model(tmp_path / "model.gguf", "gemma2", keys={"attention.sliding_window": 9}))
    results = []
    for plain in False, True:
        decoder = _native.Decoder(path, 0, 0, 0, True, plain=plain)
        first, second = _native.DecoderSequence(decoder), _native.DecoderSequence(decoder)
        decoder.step([(first, random_tokens(70))], None, None)
        results.append(decoder.step([(second, [5, 6]), (first, [7])], None, None))
    assert relative_error(*results) < 2e-3


@pytest.mark.parametrize("threads", [1, 2])
def test_how_tokens_are_divided_changes_nothing(lm, path, threads):
    tokens = random_tokens(600)
    sequence = redpoll.LanguageModel(path, threads).start()
    for first, last in [(0, 1), (1, 63), (63, 65), (65, 590), *((i, i + 1) for i in range(590, 600))]:
        logits = sequence.append(tokens[first:last])
    assert_array_equal(logits, alone(lm, tokens))


@pytest.mark.parametrize("counts", [[1] * 8, [300, 1, 40, 256, 2], [1] * 300])
def test_each_sequence_of_a_step_gets_what_it_gets_alone(lm, counts):
    pasts = [random_tokens(i * 37 % 90, seed=i) for i in range(len(counts))]
    news = [random_tokens(count, seed=1000 + i) for i, count in enumerate(counts)]
    sequences = [lm.start() for _ in counts]
    lm.step((sequence, past) for sequence, past in zip(sequences, pasts, strict=True) if past)
    results = lm.step(zip(sequences, news, strict=True))
    for sequence, logits, past, new in zip(sequences, results, pasts, news, strict=True):
        assert len(sequence) == len(past + new)
        assert_array_equal(logits, alone(lm, past + new))
    assert lm.step([]) == []


def test_a_profile_shows_that_only_the_last_token_reaches_the_head(lm):
    sequence = lm.start()
    profile = sequence.profile(random_tokens(20))
    assert len(sequence) == 20 and "At the ceiling, memory would take" in str(profile)
    assert profile[-1].shapes.endswith("-> [1, 100]") and profile[-1].kernel == "Q4_0 int8"
    assert [step.kernel for step in profile if step.op == "CachedAttention"] == ["paged"] * 2


@pytest.mark.parametrize("length", [0, 10, 64, 100])
def test_copies_go_their_own_ways(lm, length):
    tokens = random_tokens(100)
    first = lm.start()
    first.append(tokens)
    second, third = first.copy(), copy.copy(first)
    second.truncate(length)
    assert_array_equal(second.append([3, 4]), alone(lm, [*tokens[:length], 3, 4]))
    assert_array_equal(first.append([5]), alone(lm, [*tokens, 5]))
    del first
    assert_array_equal(third.append([6]), alone(lm, [*tokens, 6]))


def cancelled():
    cancellation = redpoll.Cancellation()
    cancellation.cancel()
    return cancellation


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda s: s.append([1, 100]), redpoll.InputError, "token 100 is outside the vocabulary of 100"),
        (lambda s: s.append([-1]), redpoll.InputError, "token -1 is outside"),
        (lambda s: s.append([2**40]), redpoll.InputError, "token"),
        (lambda s: s.append([1.0]), redpoll.InputError, "must be an integer"),
        (lambda s: s.append([[1]]), redpoll.InputError, "must be an integer"),
        (lambda s: s.append("text"), redpoll.InputError, "generate"),
        (lambda s: s.append(7), redpoll.InputError, "list of integers"),
        (lambda s: s.append([]), redpoll.InputError, "no tokens"),
        (lambda s: s.append([1] * (CONTEXT - 2)), redpoll.LimitError, "context of 100000 tokens is full"),
        (lambda s: s.append([1], timeout=0), redpoll.LimitError, "timeout"),
        (lambda s: s.append([1] * (CONTEXT - 3), timeout=0.05), redpoll.LimitError, "timeout"),
        (lambda s: s.append([1], cancellation=cancelled()), redpoll.LimitError, "cancelled"),
        (lambda s: s.truncate(4), redpoll.InputError, "3 tokens cannot be cut to 4"),
        (lambda s: s.truncate(-1), redpoll.InputError, "cannot be cut"),
    ],
)
def test_a_failure_leaves_the_sequence_as_it_was(lm, action, error, words):
    sequence = lm.start()
    sequence.append([1, 2, 3])
    with pytest.raises(error, match=words):
        action(sequence)
    assert len(sequence) == 3
    assert_array_equal(sequence.append([4]), alone(lm, [1, 2, 3, 4]))


def test_a_step_that_fails_changes_no_sequence(lm, path):
    first, second = lm.start(), lm.start()
    for other, tokens, words in [
        (second, [100], "vocabulary"),
        (first, [1], "twice"),
        (redpoll.LanguageModel(path).start(), [1], "another model"),
        (None, [1], "Sequence"),
    ]:
        with pytest.raises(redpoll.InputError, match=words):
            lm.step([(first, [1, 2]), (other, tokens)])
    with pytest.raises(redpoll.LimitError, match="timeout"):
        lm.step([(first, [1, 2]), (second, [1] * CONTEXT)], timeout=0.05)
    assert len(first) == len(second) == 0


def test_another_thread_can_cancel_but_cannot_use_the_sequence(lm):
    sequence, cancellation = lm.start(), redpoll.Cancellation()

    def append():
        while True:
            try:
                return sequence.append([1] * CONTEXT, cancellation=cancellation)
            except redpoll.InputError:  # The other thread had its turn just then.
                continue

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(append)
        with pytest.raises(redpoll.InputError, match="in use"):
            while not running.done():
                sequence.truncate(0)
        cancellation.cancel()
        assert isinstance(running.exception(), redpoll.LimitError)
    assert len(sequence) == 0


def test_a_model_can_be_cancelled_too():
    with pytest.raises(redpoll.LimitError, match="cancelled"):
        redpoll.load(DIGITS).run(np.zeros((1, 1, 8, 8), np.float32), cancellation=cancelled())


def test_threads_share_a_model_and_a_prefix(lm):
    prefix, start = random_tokens(70), threading.Barrier(4)
    common = lm.start()
    common.append(prefix)

    def go_on(sequence, token):
        start.wait()
        return [sequence.append([token]) for _ in range(20)][-1]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(go_on, [common.copy() for _ in range(4)], range(4)))
    for token, logits in enumerate(results):
        assert_array_equal(logits, alone(lm, prefix + [token] * 20))


def test_the_context_fills_to_its_last_token(path):
    sequence = redpoll.LanguageModel(path, context=5).start()
    sequence.append([1] * 5)
    with pytest.raises(redpoll.LimitError, match="full"):
        sequence.append([1])
    sequence.truncate(4)
    sequence.append([2])


def test_a_cache_takes_memory_as_it_fills_and_a_long_prompt_no_more(path):
    limit = 3 << 20
    lm = redpoll.LanguageModel(path, threads=1, memory_limit=limit)
    idle = [lm.start() for _ in range(1000)]
    first = idle[0]
    first.append(random_tokens(4096))  # Its activations alone would pass the limit, if they were there at once.
    copies = [first.copy() for _ in range(100)]
    with pytest.raises(redpoll.LimitError, match="memory limit"):
        first.append([1] * (limit // PAGE_BYTES * 64))
    assert len(first) == 4096
    del copies
    first.truncate(0)
    idle[1].append(random_tokens(4096))


def resident_bytes(path):
    entry = re.search(rf"{re.escape(str(path))}\n.*?Rss:\s*(\d+)", Path("/proc/self/smaps").read_text(), re.DOTALL)
    return int(entry[1]) * 1024


def test_loading_reads_no_weights_and_running_makes_no_copy(tmp_path):
    path = write_model(tmp_path / "large.gguf", kind="Q4_K", vocabulary=160_000, tied=True)
    size = path.stat().st_size
    lm = redpoll.LanguageModel(path, memory_limit=size + (4 << 20))
    assert resident_bytes(path) < size / 2
    alone(lm, [1, 2, 3])
    assert resident_bytes(path) > size * 0.9


def test_a_sequence_outlives_its_model_and_a_fork(path):
    sequence = redpoll.LanguageModel(path).start()
    gc.collect()
    sequence.append(random_tokens(300))
    want = sequence.copy().append([1])
    if (child := os.fork()) == 0:
        os._exit(0 if np.array_equal(sequence.append([1]), want) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_model_pickles_as_its_path_and_options(path):
    lm = redpoll.LanguageModel(path, context=9)
    other = pickle.loads(pickle.dumps(lm))
    assert other.context == 9
    assert_array_equal(alone(other, [1]), alone(lm, [1]))


def test_bad_arguments(path, tmp_path):
    for name in "threads", "context", "memory_limit":
        with pytest.raises(redpoll.InputError, match=name):
            redpoll.LanguageModel(path, **{name: 0})
    with pytest.raises(FileNotFoundError):
        redpoll.LanguageModel(tmp_path / "absent.gguf")
    with pytest.raises(redpoll.InputError, match="path"):
        redpoll.LanguageModel(path.read_bytes())
    with pytest.raises(redpoll.UnsupportedError):
        redpoll.LanguageModel(DIGITS)


def test_the_c_api(lm, path):
    printed = subprocess.check_output([COMMAND.with_name("redpoll_c_language_test"), path], text=True)
    assert_array_equal(np.float32(printed.split()), alone(lm, [1, 2, 3]))


def test_the_cpp_example(lm, path):
    printed = subprocess.check_output([COMMAND.with_name("redpoll_next_tokens"), path, "1", "2"], text=True)
    tokens = [1, 2]
    for _ in range(8):
        tokens.append(alone(lm, tokens).argmax())
    assert list(map(int, printed.split())) == tokens[2:]
