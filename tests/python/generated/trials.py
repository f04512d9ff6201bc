"""What a generator makes, and how it is held to the format's own runtime."""

import faulthandler
import multiprocessing
import signal
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import redpoll
from onnx_helpers import assert_close, plain

GENERATORS = {}
WITHOUT_PEER = {}
PEER_SECONDS = 60
CLOSE = partial(assert_close, tolerance=1e-4)


def generates(file_format, *operators):
    """Registers `function(random, operator, folder) -> Trial` for operators as docs/operators.md names them."""

    def register(function):
        for operator in operators:
            GENERATORS[file_format, operator, function.__name__] = function
        return function

    return register


def without_peer(file_format, reason, *operators):
    WITHOUT_PEER.update({(file_format, operator): reason for operator in operators})


class Random(np.random.Generator):
    def __init__(self, *seed):
        super().__init__(np.random.PCG64(list(seed)))

    def pick(self, *choices):
        return choices[self.integers(len(choices))]

    def chance(self, share=0.5):
        return bool(self.random() < share)

    def between(self, low, high):
        """Both ends are included."""
        return int(self.integers(low, high + 1))

    def shape(self, least_rank=0, most_rank=4, least=1, most=5):
        return [self.between(least, most) for _ in range(self.between(least_rank, most_rank))]

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def array(self, shape, dtype=np.float32, low=None, high=None):
        """By default, floats are standard normal and integers take their whole range."""
        if np.dtype(dtype) == bool:
            return np.asarray(self.random(shape) < 0.5)
        if np.issubdtype(dtype, np.integer):
            limits = np.iinfo(dtype)
            low, high = limits.min if low is None else low, limits.max if high is None else high
            return np.asarray(self.integers(max(low, limits.min), min(high, limits.max), shape, dtype, endpoint=True))
        return np.asarray(self.standard_normal(shape) if low is None else self.uniform(low, high, shape)).astype(dtype)


@dataclass
class Trial:
    source: object  # The model's bytes, or its path.
    runs: list  # The feeds of each run, in order.
    peer: Callable  # From the source to a function from feeds to outputs by name.
    about: object = ""  # Shown when the trial fails.
    compare: Callable = CLOSE

    def wanted(self):
        """The peer's outputs for each run, or why it gave none. It has a process of its own, since some crash."""
        context = multiprocessing.get_context("fork")
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=self._ask_peer, args=(writer,))
        child.start()
        writer.close()
        try:
            return reader.recv()
        except EOFError:
            return "the peer crashed"
        finally:
            child.join()

    def _ask_peer(self, writer):
        faulthandler.disable()
        signal.alarm(PEER_SECONDS)
        try:
            run = self.peer(self.source)
            writer.send([run(feeds) for feeds in self.runs])
        except Exception as error:
            writer.send(f"the peer refused: {error}")

    def check(self, wanted):
        for engine in redpoll.load(self.source), plain(self.source):
            for feeds, want in zip(self.runs, wanted, strict=True):
                got = engine.run(feeds)
                assert got.keys() == want.keys()
                for name in want:
                    self.compare(got[name], want[name])
