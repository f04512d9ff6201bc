"""A pytest plugin under which tests load their models on the device that REDPOLL_TEST_DEVICE names."""

import os
from functools import partial, partialmethod

import redpoll

DEVICE = os.environ["REDPOLL_TEST_DEVICE"]

redpoll.load = partial(redpoll.load, device=DEVICE)
redpoll.LanguageModel.__init__ = partialmethod(redpoll.LanguageModel.__init__, device=DEVICE)
