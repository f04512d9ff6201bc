"""TFLite's recurrent layers, variables and control flow, over several runs."""

import numpy as np
from tflite_helpers import Graph, Model, Tensor, const, result, variable

from .tflite_trials import kind_of, model_trial, operator_trial
from .trials import generates, without_peer

without_peer(
    "tflite",
    "LiteRT draws another series; test_tflite_operators.py checks the distribution",
    "MULTINOMIAL",
    "RANDOM_STANDARD_NORMAL",
    "RANDOM_UNIFORM",
)

TANH = 4


def several_runs(random):
    return lambda feeds: [{name: random.array(x.shape, x.dtype) for name, x in feeds.items()} for _ in range(3)]


class Recurrence:
    """The sizes of a layer, and weights that are floats, or all int8 for dynamic range, or for integer activations."""

    def __init__(self, random, forms=("float", "float", "dynamic")):
        self.random, self.form = random, random.pick(*forms)
        self.batch, self.steps, self.features, self.width = random.shape(4, 4, 1, 6)
        self.is_time_major = random.chance()
        self.options = {"asymmetricQuantizeInputs": random.chance()}

    def x(self, is_sequence):
        steps = [self.steps, self.batch][:: 1 if self.is_time_major else -1] if is_sequence else [self.batch]
        if self.form == "integer":
            return Tensor(self.random.array([*steps, self.features], np.int8), scale=0.02, zero=9)
        return Tensor(self.random.array([*steps, self.features]))

    def weights(self, *shape, dtype=np.int8):
        if self.form == "float":
            return const(self.random.array(shape, low=-0.5, high=0.5))
        dtype = dtype if self.form == "integer" else np.int8
        return const(self.random.array(shape, dtype, -np.iinfo(dtype).max), scale=0.5 / np.iinfo(dtype).max)

    def bias(self, width):
        if self.form == "integer":
            return const(self.random.array([width], np.int32, -9000, 9000), scale=1e-5)
        return const(self.random.array([width], low=0.3, high=0.9))

    def rnn(self):
        width = self.width
        return [
            self.weights(width, self.features),
            self.weights(width, width),
            self.bias(width),
            variable(self.batch, width),
        ]

    def lstm(self, variant, outputs):
        """The 17 weights and biases."""

        def per_gate(make, count=4, wanted=True):
            return [make() if wanted and (gate > 0 or "coupled" not in variant) else None for gate in range(count)]

        projects = "projection" in variant
        recurrent = [self.width] if "diagonal" in variant else [self.width, outputs]
        return [
            *per_gate(lambda: self.weights(self.width, self.features)),
            *per_gate(lambda: self.weights(*recurrent)),
            *per_gate(lambda: self.weights(self.width, dtype=np.int16), 3, "peepholes" in variant),
            *per_gate(lambda: self.bias(self.width)),
            self.weights(outputs, self.width) if projects else None,
            self.bias(outputs) if projects and self.random.chance() else None,
        ]

    def trial(self, operator, inputs, outputs, **options):
        # LiteRT rounds the activations of a dynamic-range layer to 8 bits.
        tolerance = 0.08 if self.form == "dynamic" else 1e-4
        # With no activation, LiteRT's LSTMs read a scratch buffer in place of their memory.
        activation = self.random.pick(TANH, TANH, 1, 2, 3, TANH if "LSTM" in operator else 0)
        options = {"fusedActivationFunction": activation} | self.options | options
        return operator_trial(operator, inputs, outputs, several_runs(self.random), tolerance=tolerance, **options)


@generates("tflite", "LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(random, operator, folder):
    layer, is_sequence = Recurrence(random, ("float", "float", "dynamic", "integer")), operator != "LSTM"
    variant = {name for name in ("coupled", "peepholes", "projection", "norms") if random.chance(0.4)}
    options = {"cellClip": random.pick(0, 0.8), "projClip": random.pick(0, 0.5)}
    if is_sequence:
        options["timeMajor"] = layer.is_time_major
    if "norms" in variant:
        layer.width += 6  # The norm of a few numbers magnifies their rounding.
    # LiteRT's integer peepholes are right only if there are as many outputs as cells.
    is_free = "projection" in variant and not (layer.form == "integer" and "peepholes" in variant)
    outputs = random.between(1, 5) if is_free else layer.width
    if is_sequence and layer.form == "float" and not is_free and random.chance(0.3):
        variant.add("diagonal")
        options["diagonalRecurrentTensors"] = True
    state, out = [variable(layer.batch, outputs), variable(layer.batch, layer.width)], result()
    norms = [const(random.array([layer.width], low=0.2, high=1)) for _ in range(4)]
    if layer.form == "integer":
        out = result(np.int8, 0.007, -3)
        state = [variable(layer.batch, outputs, dtype=np.int8, scale=0.007, zero=-3)]
        state.append(variable(layer.batch, layer.width, dtype=np.int16, scale=2.0 ** -random.between(9, 15)))
        norms = [layer.weights(layer.width, dtype=np.int16) for _ in range(4)]
        options |= {"intermediates": [*[result(np.int16, 3e-4)] * 4, out], "fusedActivationFunction": TANH}
    norms = [
        norm if "norms" in variant and (i > 0 or "coupled" not in variant) else None for i, norm in enumerate(norms)
    ]
    return layer.trial(operator, [layer.x(is_sequence), *layer.lstm(variant, outputs), *state, *norms], out, **options)


@generates("tflite", "LSTM")
def basic_lstm(random, operator, folder):
    layer = Recurrence(random, ["float"])
    state, weights = variable(layer.batch, layer.width), layer.weights(4 * layer.width, layer.features + layer.width)
    inputs = [layer.x(False), state, weights, layer.bias(4 * layer.width), state]
    return layer.trial(operator, inputs, [np.float32] * 4, kernelType=1, fusedActivationFunction=TANH)


@generates("tflite", "RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(random, operator, folder):
    layer, is_sequence = Recurrence(random), operator != "RNN"
    options = {"timeMajor": layer.is_time_major} if is_sequence else {}
    return layer.trial(operator, [layer.x(is_sequence), *layer.rnn()], result(), **options)


@generates("tflite", "BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional(random, operator, folder):
    layer, second = Recurrence(random), random.pick("none", "linked", "weighed")
    # With int8 weights and time first, LiteRT's RNN goes through the sequence once for each step.
    if operator.endswith("RNN") and layer.form == "dynamic":
        layer.is_time_major = False
    # LiteRT merges the outputs of a batch correctly only if time comes first.
    merges = layer.is_time_major and random.chance()
    if operator.endswith("RNN"):
        # LiteRT's backward RNN reads the second input only if time comes first.
        if second == "linked" and not layer.is_time_major:
            second = "none"
        inputs, count = [*layer.rnn(), *layer.rnn()], 2
    else:
        variant = {name for name in ("peepholes", "projection") if random.chance()}
        inputs = [*layer.lstm(variant, layer.width), *layer.lstm(variant, layer.width)]
        inputs, count = inputs + [variable(layer.batch, layer.width)] * 4, 8
    inputs = [layer.x(True), *inputs, None if second == "none" else layer.x(True)]
    inputs += [layer.weights(layer.width, layer.features) if second == "weighed" else None for _ in range(count)]
    outputs = [np.float32] * (1 if merges else 2)
    return layer.trial(operator, inputs, outputs, mergeOutputs=merges, timeMajor=layer.is_time_major)


@generates("tflite", "SVDF")
def svdf(random, operator, folder):
    layer, rank = Recurrence(random, ("float", "dynamic", "integer")), random.between(1, 3)
    filters, out, options = layer.width * rank, result(), {}
    state = variable(layer.batch, filters * layer.steps)
    weights = [layer.weights(filters, layer.features), layer.weights(filters, layer.steps, dtype=np.int16)]
    if layer.form == "integer":
        state = variable(layer.batch, filters * layer.steps, dtype=np.int16, scale=0.001)
        out, options = result(np.int8, 0.02, -128), {"fusedActivationFunction": 1, "steps": 1}
    return layer.trial(operator, [layer.x(False), *weights, layer.bias(layer.width), state], out, rank=rank, **options)


def branch(random, model, kind, shape):
    graph = Graph(model)
    x = graph.add(kind.tensor(random, shape))
    name = random.pick("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "CONCATENATION")
    options = {"axis": 0} if name == "CONCATENATION" else {}
    return graph.returns(graph.op(name, [x, const(kind.tensor(random, shape).data)], kind.result(), **options)).number


@generates("tflite", "IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE")
def branches(random, operator, folder):
    model, kind, shape = Model(), kind_of(random, "float32 int32"), random.shape(1, 3)
    count = {"IF": 2, "STABLEHLO_COMPOSITE": 1}.get(operator, random.between(1, 6))
    numbers = [branch(random, model, kind, shape) for _ in range(count)]
    options, choices = {"name": "any", "decompositionSubgraphIndex": 1, "compositeAttributes": [0, 0, 1]}, []
    if operator == "IF":
        options, choices = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2}, [np.array([True]), np.array([False])]
    elif operator == "STABLEHLO_CASE":
        options, choices = {"branchSubgraphIndices": numbers}, [np.array(i, np.int32) for i in range(-1, count + 1)]
    model.main.returns(model.main.op(operator, [*choices[:1], kind.tensor(random, shape)], kind.result(), **options))
    return model_trial(model, *[model.main.feeds | {"t0": choice} for choice in choices], about=f"{shape} {options}")


@generates("tflite", "WHILE")
def loop(random, operator, folder):
    model, kind, shape = Model(), kind_of(random, "float32 int32"), random.shape(1, 3)
    condition, body = Graph(model), Graph(model)
    for graph in condition, body, model.main:
        left, x = graph.add(np.int32([0])), graph.add(kind.tensor(random, shape))
    condition.returns(condition.op("GREATER", [left, const([0])], bool))
    name, options = random.pick(("ADD", {"fusedActivationFunction": 0}), ("CONCATENATION", {"axis": -1}))
    step = body.op(name, [x, const(kind.tensor(random, shape).data)], kind.result(), **options)
    body.returns(body.op("SUB", [left, const([1])], np.int32, fusedActivationFunction=0), step)
    outputs = [np.int32, kind.result()]
    model.main.returns(*model.main.op(operator, [left, x], outputs, condSubgraphIndex=1, bodySubgraphIndex=2))
    return model_trial(model, model.main.feeds | {"t0": np.int32([random.between(0, 4)])}, about=f"{name} {shape}")


@generates("tflite", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE")
def variables(random, operator, folder):
    """A delay line: each run moves its input into the first variable, and each variable into the next."""
    model, kind, shape = Model(), kind_of(random, "float32 int32 int64 bool qint8 qint16"), random.shape(1, 3)
    main, start = model.main, Graph(model)
    main.op("CALL_ONCE", [], [], initSubgraphIndex=start.number)
    x = main.add(kind.tensor(random, shape))
    for number in range(random.between(1, 3)):
        names = {"container": random.pick("", "layer"), "sharedName": f"v{number}"}
        initial = const(kind.tensor(random, shape).data, scale=kind.scale, zero=kind.zero)
        start.op("ASSIGN_VARIABLE", [start.op("VAR_HANDLE", [], "RESOURCE", **names), initial], [])
        handle = main.op("VAR_HANDLE", [], "RESOURCE", **names)
        earlier = main.op("READ_VARIABLE", [handle], kind.result(shape))
        main.op("ASSIGN_VARIABLE", [handle, x], [])
        x = earlier
    main.returns(x)
    return model_trial(model, *several_runs(random)(main.feeds), about=f"{kind} {shape}")
