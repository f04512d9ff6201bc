"""TFLite's strings and hash tables."""

import struct
from itertools import accumulate

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from tflite_helpers import Model, Tensor, const, litert, result

from .onnx_strings import WORDS, sentences, strings
from .trials import Trial, generates


def stored(array):
    """As a constant."""
    if array.dtype != object:
        return const(array)
    parts = [word.encode() for word in array.ravel()]
    offsets = accumulate(map(len, parts), initial=4 * (len(parts) + 2))
    data = struct.pack(f"<{len(parts) + 2}i", len(parts), *offsets) + b"".join(parts)
    return const(np.frombuffer(data, np.uint8), "STRING", shape=array.shape)


def type_of(array):
    return "STRING" if array.dtype == object else array.dtype


def fed(array):
    return Tensor(array, type_of(array))


def with_text(source):
    """LiteRT takes and gives bytes."""
    decode = np.vectorize(bytes.decode, [object])
    run = litert(source, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)

    def encode(array):
        """It takes a scalar only as a padded string, and then keeps the padding of an empty one."""
        return np.vectorize(str.encode, [object if array.ndim else bytes])(array)

    def run_on_text(feeds):
        results = run({name: encode(array) if array.dtype == object else array for name, array in feeds.items()})
        return {name: decode(array) if array.dtype.kind in "OS" else array for name, array in results.items()}

    return run_on_text


def string_trial(model, *runs):
    return Trial(bytes(model), list(runs or [model.main.feeds]), with_text, model.main.feeds)


@generates("tflite", "EQUAL", "NOT_EQUAL", "GATHER", "GATHER_ND", "RESHAPE", "SLICE", "STRIDED_SLICE", "TILE", "FILL")
def on_strings(random, operator, folder):
    x = strings(
        random,
        [] if operator == "FILL" else random.shape(1, 1 if operator == "GATHER" else 3),
        WORDS[operator == "FILL" : 5],
    )
    first, ones = random.pick(fed(x), stored(x)) if x.ndim else fed(x), np.ones(x.ndim, np.int32)
    inputs = {
        "GATHER": lambda: [first, random.array([4], np.int32, 0, len(x) - 1)],
        "GATHER_ND": lambda: [first, random.array([4, 1], np.int32, 0, len(x) - 1)],
        "RESHAPE": lambda: [first, const([-1])],
        "SLICE": lambda: [first, const(np.int32(x.shape) // 2), const(-ones)],
        "STRIDED_SLICE": lambda: [first, const(0 * ones), const(9 * ones), const(2 * ones)],
        "TILE": lambda: [first, const(2 * ones)],
        "FILL": lambda: [const([2, 3]), first],
    }.get(operator, lambda: [first, fed(strings(random, x.shape[-1:], WORDS[:5]))])()
    model = Model()
    options = {"beginMask": 0} if operator == "STRIDED_SLICE" else {"axis": 0} if operator == "GATHER" else {}
    model.main.returns(model.main.op(operator, inputs, result(bool if "EQUAL" in operator else "STRING"), **options))
    return string_trial(model)


@generates("tflite", "SKIP_GRAM")
def skipping(random, operator, folder):
    model = Model()
    options = {
        "ngramSize": random.between(1, 3),
        "maxSkipSize": random.between(0, 2),
        "includeAllNgrams": random.chance(),
    }
    # LiteRT loses the first word after a leading space.
    sentence = np.array([sentences(random, []).item().lstrip()], object)
    model.main.returns(model.main.op(operator, [fed(sentence)], result("STRING"), **options))
    return string_trial(model)


@generates("tflite", "HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE")
def looking_up(random, operator, folder):
    keys, values = random.pick(iter, reversed)([strings(random, [9]), random.array([9], np.int64, -3, 9)])
    types = {"keyDtype": 5 if keys.dtype == object else 4, "valueDtype": 4 if keys.dtype == object else 5}
    model = Model()
    main = model.main

    def table(graph):
        return graph.op("HASHTABLE", [], result("RESOURCE", shape=(1,)), tableId=7, **types)

    if is_constant := random.chance():
        setup = type(main)(model)
        setup.op("HASHTABLE_IMPORT", [table(setup), stored(keys[:6]), stored(values[:6])], [])
        main.op("CALL_ONCE", [], [], initSubgraphIndex=setup.number)
    handle = table(main)
    if not is_constant:
        main.op("HASHTABLE_IMPORT", [handle, fed(keys[:6]), fed(values[:6])], [])
    wanted = fed(random.choice(keys, random.shape(1, 2)))
    found = main.op("HASHTABLE_FIND", [handle, wanted, stored(values[8:])], result(type_of(values)))
    main.returns(found, main.op("HASHTABLE_SIZE", [handle], np.int64))
    return string_trial(
        model, main.feeds, {name: np.roll(array, i)[::-1] for i, (name, array) in enumerate(main.feeds.items())}
    )
