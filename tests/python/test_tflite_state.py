"""Recurrent layers, variables and control flow, from run to run."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import redpoll
from numpy import float32, int8, int16, int32
from onnx_helpers import noise
from tflite_helpers import (
    Graph,
    Model,
    assert_matches_litert,
    const,
    one_operator,
    quantized,
    result,
    variable,
)

BATCH, STEPS, FEATURES, WIDTH = 2, 3, 37, 6
TANH = 4
VARIANTS = [
    set(),
    {"coupled"},
    {"peepholes"},
    {"projection"},
    {"norms"},
    {"coupled", "peepholes", "projection", "norms"},
]


class Weights:
    """Different numbers on each call."""

    def __init__(self):
        self.seed = 0

    def __call__(self, *shape, dtype=float32, scale=None):
        self.seed += 1
        if scale is None:
            return const(noise(*shape, seed=self.seed) * float32(0.4))
        return const(noise(*shape, dtype=int16 if dtype == int32 else dtype, seed=self.seed).astype(dtype), scale=scale)


def lstm_operands(w, variant, is_integer=False):
    """The 17 weights and biases, the four norms, and the size of the output."""
    # LiteRT's integer peepholes are right only if there are as many outputs as cells.
    outputs = 4 if "projection" in variant and not (is_integer and "peepholes" in variant) else WIDTH

    def make(*shape, dtype, scale, wanted=True):
        return None if not wanted else w(*shape, dtype=dtype, scale=scale) if is_integer else w(*shape)

    def per_gate(count, *shape, dtype, scale, wanted=True):
        return [
            make(*shape, dtype=dtype, scale=scale, wanted=wanted and (gate > 0 or "coupled" not in variant))
            for gate in range(count)
        ]

    operands = [
        *per_gate(4, WIDTH, FEATURES, dtype=int8, scale=0.002),
        *per_gate(4, WIDTH, outputs, dtype=int8, scale=0.005),
        *per_gate(3, WIDTH, dtype=int16, scale=2e-5, wanted="peepholes" in variant),
        *per_gate(4, WIDTH, dtype=int32, scale=1e-5),
        make(outputs, WIDTH, dtype=int8, scale=0.004, wanted="projection" in variant),
        make(outputs, dtype=int32, scale=1e-5, wanted="projection" in variant and not is_integer),
    ]
    return operands, per_gate(4, WIDTH, dtype=int16, scale=5e-5, wanted="norms" in variant), outputs


def assert_matches_over_runs(model, **tolerances):
    feeds = model.main.feeds
    runs = [{name: noise(*x.shape, dtype=x.dtype, seed=seed) for name, x in feeds.items()} for seed in range(4)]
    assert_matches_litert(model, *runs, **tolerances)


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: "+".join(sorted(variant)))
@pytest.mark.parametrize("shape", [(BATCH, FEATURES), (BATCH, STEPS, FEATURES), (STEPS, BATCH, FEATURES)])
def test_lstm(variant, shape):
    operands, norms, outputs = lstm_operands(Weights(), variant)
    inputs = [noise(*shape), *operands, variable(BATCH, outputs), variable(BATCH, WIDTH), *norms]
    name, options = (
        ("LSTM", {}) if len(shape) == 2 else ("UNIDIRECTIONAL_SEQUENCE_LSTM", {"timeMajor": shape[0] == STEPS})
    )
    assert_matches_over_runs(
        one_operator(name, inputs, fusedActivationFunction=TANH, cellClip=0.8, projClip=0.5, **options)
    )


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: "+".join(sorted(variant)))
@pytest.mark.parametrize("memory_bits", [11, 14])
def test_the_integer_lstm_is_exact(variant, memory_bits):
    operands, norms, outputs = lstm_operands(Weights(), variant, is_integer=True)
    state = variable(BATCH, outputs, dtype=int8, scale=0.007, zero=-3)
    memory = variable(BATCH, WIDTH, dtype=int16, scale=2.0**-memory_bits)
    model = one_operator(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [quantized(BATCH, STEPS * 5, FEATURES, scale=0.02, zero=9), *operands, state, memory, *norms],
        result(int8, 0.007, -3),
        intermediates=[*[result(int16, 3e-4)] * 4, result(int8, 0.007, -3)],
        fusedActivationFunction=TANH,
        cellClip=1.5,
        projClip=0.6,
    )
    assert_matches_over_runs(model)


@pytest.mark.parametrize("second", ["none", "linked", "weighed"])
@pytest.mark.parametrize("merges", [False, True])
def test_bidirectional_layers(second, merges):
    w = Weights()
    # LiteRT merges the outputs of a batch correctly only if time comes first.
    x = noise(STEPS, BATCH, FEATURES) if merges else noise(BATCH, STEPS, FEATURES)
    outputs = [float32] * (1 if merges else 2)
    options = {"fusedActivationFunction": TANH, "mergeOutputs": merges, "timeMajor": merges}

    def extras(count):
        return [
            None if second == "none" else x,
            *[w(WIDTH, FEATURES) if second == "weighed" else None for _ in range(count)],
        ]

    forward, backward = (lstm_operands(w, {"peepholes"})[0] for _ in range(2))
    inputs = [x, *forward, *backward, *[variable(BATCH, WIDTH)] * 4, *extras(8)]
    assert_matches_over_runs(one_operator("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, **options))
    inputs = [x, *rnn_operands(w), *rnn_operands(w), *extras(2)]
    assert_matches_over_runs(one_operator("BIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, **options))


def rnn_operands(w):
    return [w(WIDTH, FEATURES), w(WIDTH, WIDTH), w(WIDTH), variable(BATCH, WIDTH)]


@pytest.mark.parametrize(
    ("name", "shape"), [("RNN", (BATCH, FEATURES)), ("UNIDIRECTIONAL_SEQUENCE_RNN", (BATCH, STEPS, FEATURES))]
)
def test_rnn(name, shape):
    assert_matches_over_runs(one_operator(name, [noise(*shape), *rnn_operands(Weights())], fusedActivationFunction=1))


def test_svdf():
    w = Weights()
    inputs = [noise(BATCH, FEATURES), w(6, FEATURES), w(6, 3), w(3), variable(BATCH, 18)]
    assert_matches_over_runs(one_operator("SVDF", inputs, rank=2, fusedActivationFunction=1))
    inputs = [
        quantized(BATCH, FEATURES),
        w(6, FEATURES, dtype=int8, scale=0.002),
        w(6, 3, dtype=int16, scale=1e-5),
        w(3, dtype=int32, scale=1e-8),
        variable(BATCH, 18, dtype=int16, scale=0.001),
    ]
    model = one_operator("SVDF", inputs, result(int8, 0.02, -128), rank=2, fusedActivationFunction=1)
    assert_matches_over_runs(model, steps=1)


def handle(graph):
    return graph.op("VAR_HANDLE", [], "RESOURCE", sharedName="total")


def with_variable(initial):
    model = Model()
    start = Graph(model)
    start.op("ASSIGN_VARIABLE", [handle(start), const(initial)], [])
    model.main.op("CALL_ONCE", [], [], initSubgraphIndex=start.number)
    return model


def accumulate(graph, resource, x, name="ADD", **options):
    total = graph.op(name, [graph.op("READ_VARIABLE", [resource]), x], **(options or {"fusedActivationFunction": 0}))
    graph.op("ASSIGN_VARIABLE", [resource, total], [])
    return total


def counter():
    model = with_variable([10.0])
    model.main.returns(accumulate(model.main, handle(model.main), float32([1])))
    return model


def test_a_variable_lasts_until_it_is_reset():
    assert_matches_over_runs(counter())
    model = redpoll.load(bytes(counter()))

    def count():
        return next(iter(model.run(float32([1])).values()))

    first = count()
    first[0] = 99
    with pytest.raises(redpoll.InputError):
        model.run(int32([1]))
    assert count() == 12
    model.reset_state()
    assert count() == 11


def test_concurrent_runs_take_turns():
    model = redpoll.load(bytes(counter()))
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: next(iter(model.run(float32([1])).values())).item(), range(200))
    assert sorted(totals) == list(range(11, 211))


def test_a_variable_may_grow():
    model = with_variable([1.0, 2.0])
    model.main.returns(accumulate(model.main, handle(model.main), noise(2), "CONCATENATION", axis=0))
    loaded = redpoll.load(bytes(model))
    totals = [next(iter(loaded.run(float32([n, n])).values())).tolist() for n in (3, 4)]
    assert totals == [[1, 2, 3, 3], [1, 2, 3, 3, 4, 4]]


def test_a_variable_must_be_assigned_before_it_is_read():
    model = Model()
    model.main.returns(accumulate(model.main, handle(model.main), float32([1])))
    with pytest.raises(redpoll.ModelError, match="before anything is assigned"):
        redpoll.load(bytes(model))


def test_branches_of_which_one_assigns():
    model = with_variable([1.0, 2.0])
    adding, negating = Graph(model), Graph(model)
    adding.returns(accumulate(adding, handle(adding), noise(2)))
    negating.returns(negating.op("NEG", [noise(2)]))
    main = model.main
    flag, x = main.add(np.array([True])), main.add(noise(2))
    chosen = main.op("IF", [flag, x], thenSubgraphIndex=adding.number, elseSubgraphIndex=negating.number)
    main.returns(chosen, main.op("READ_VARIABLE", [handle(main)]))
    assert_matches_litert(model, *[{f"t{flag}": np.array([b]), f"t{x}": noise(2)} for b in (True, False, True)])


def test_a_loop_that_is_handed_a_variable():
    model = with_variable([1.0])
    condition, body = Graph(model), Graph(model)
    for graph in (condition, body):
        left, x, resource = graph.add(int32([0])), graph.add(noise(1)), graph.add(result("RESOURCE"))
        graph.stored.inputs.append(resource)
    condition.returns(condition.op("GREATER", [left, const([0])], bool))
    fewer = body.op("SUB", [left, const([1])], int32, fusedActivationFunction=0)
    body.returns(fewer, accumulate(body, resource, x), resource)
    main = model.main
    left, x = main.add(int32([0])), main.add(noise(1))
    outputs = [int32, float32, "RESOURCE"]
    last = main.op("WHILE", [left, x, handle(main)], outputs, condSubgraphIndex=2, bodySubgraphIndex=3)
    main.returns(last[1], main.op("READ_VARIABLE", [handle(main)]))
    assert_matches_litert(model, *[{f"t{left}": int32([n]), f"t{x}": noise(1)} for n in (3, 0, 2)])


def test_a_composite_is_its_decomposition():
    model = one_operator("STABLEHLO_COMPOSITE", [noise(2, 3)], name="exp", decompositionSubgraphIndex=1)
    inner = Graph(model)
    inner.returns(inner.op("EXP", [noise(2, 3)]))
    assert_matches_litert(model, like=one_operator("EXP", [noise(2, 3)]))
