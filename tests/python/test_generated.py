"""Generated models of every operator give what the format's own runtime gives.

REDPOLL_ROUNDS is the number of models that each generator makes, and REDPOLL_SEED is the seed of the first.
"""

import importlib
import os
import pkgutil
import zlib

import generated
import pytest
from generated.trials import GENERATORS, WITHOUT_PEER, Random
from redpoll import _native

for module in pkgutil.iter_modules(generated.__path__):
    importlib.import_module(f"generated.{module.name}")

ROUNDS = int(os.environ.get("REDPOLL_ROUNDS", "3"))
FIRST_SEED = int(os.environ.get("REDPOLL_SEED", "0"))
# A model that the peer refuses is replaced by another, up to this many times on average.
TRIES_PER_ROUND = 12


def test_every_operator_has_a_generator_or_no_peer():
    known = {(file_format, name) for file_format, names in _native.operators().items() for name in names}
    assert known - {key[:2] for key in GENERATORS} == WITHOUT_PEER.keys()


@pytest.mark.parametrize("key", sorted(GENERATORS), ids="-".join)
def test_generated(key, tmp_path):
    _, operator, _ = key
    compared, failures, refusal = 0, [], ""
    for seed in range(FIRST_SEED, FIRST_SEED + ROUNDS * TRIES_PER_ROUND):
        trial = GENERATORS[key](Random(zlib.crc32(operator.encode()), seed), operator, tmp_path)
        wanted = trial.wanted()
        if isinstance(wanted, str):
            refusal = wanted
            continue
        try:
            trial.check(wanted)
        except Exception as error:
            failures.append(f"seed {seed}: {type(error).__name__}: {str(error)[:600]}\n{trial.about}")
        compared += 1
        if compared == ROUNDS:
            break
    if failures:
        pytest.fail(f"{len(failures)} of {compared} differ\n" + "\n\n".join(failures[:3]), pytrace=False)
    assert compared == ROUNDS, refusal
