"""ONNX's branches, loops, sequences and optionals."""

import numpy as np
from onnx_helpers import parse

from .onnx_general_trials import pick_opset
from .onnx_reduction import FLAG
from .onnx_trials import model_trial
from .trials import generates

# Each takes a matrix, and some give it another shape.
STEPS = ("Neg({})", "Transpose({})", "Add({0}, {0})", "Concat<axis = 0>({0}, {0})", "ReduceMax({})", "Mul({}, outer)")


def listed(**attributes):
    """Those that are given, in the text format."""
    given = ", ".join(f"{name} = {value}" for name, value in attributes.items() if value is not None)
    return f"<{given}>" if given else ""


def control_trial(random, graph, opset, draw, fixed=()):
    """Three runs on the feeds that `draw` gives. Those named in `fixed` may be constants instead."""
    runs = [draw() for _ in range(3)]
    constants = {name: runs[0][name] for name in fixed if random.chance(0.4)}
    model = parse(graph, opset, **constants)
    for info in [info for info in model.graph.input if info.name in constants]:
        model.graph.input.remove(info)
    return model_trial(model, *[{name: x for name, x in run.items() if name not in constants} for run in runs])


@generates("onnx", "If")
def branch(random, operator, _):
    def body(name, depth):
        step = random.pick(*STEPS, "ReduceMax<keepdims = 0>({})").format("x")
        if depth and random.chance(0.4):
            step = f"If<then_branch = {body(name + 't', 0)}, else_branch = {body(name + 'e', 0)}>(d)"
        return f"{name} () => (float[] {name}_y) {{ {name}_y = {step} }}"

    graph = f"""g (float[m, n] x, bool[] c, bool d) => (float[] y) {{
        outer = Abs(x)
        chosen = If<then_branch = {body("t", 1)}, else_branch = {body("e", 1)}>(c)
        y = Relu(chosen) }}"""

    def draw():
        x = random.array(random.shape(2, 2))
        return {"x": x, "c": random.array(random.pick([], [1]), bool), "d": random.array([], bool)}

    return control_trial(random, graph, pick_opset(random, operator), draw, ("c", "d"))


@generates("onnx", "Loop")
def loop(random, operator, _):
    trips, condition = random.pick(("trips", "go"), ("trips", '""'), ('""', "go"))
    scalar = random.pick("", "", "[1]")
    shape, stacked = random.pick(("[2]", "Mul(w, count)"), (scalar, "Identity(count)"), ("[k]", "Add(row, count)"))
    graph = f"""g (float[m, n] x, float[k] row, float[2] w, int64 trips, bool go, int64 last)
        => (float[] y, float[] z) {{
        outer = ReduceMax(x)
        y, z = Loop<body = body (int64{scalar} i, bool{scalar} c, float[] v)
            => (bool{scalar} more, float[] next, float{shape} s) {{
            more = Less(i, last)
            next = {random.pick(*STEPS).format("v")}
            count = Cast<to = 1>(i)
            s = {stacked} }}>({trips}, {condition}, x) }}"""

    def draw():
        feeds = {"x": random.array(random.shape(2, 2)), "row": random.array(random.shape(1, 1)), "w": random.array([2])}
        feeds |= {name: random.array([], np.int64, 0, 4) for name in ("trips", "last")}
        return feeds | {"go": np.array(random.chance(0.8))}

    return control_trial(random, graph, pick_opset(random, operator, 9), draw, ("w", "trips", "go", "last"))


SCAN_BODY = """body (float[] sum, float[] a, float[] b) => (float[] next, float[] p, float[] q) {
    scaled = Mul(a, w)
    next = Add(sum, scaled)
    p = Mul(next, b)
    q = Neg(a) }"""


@generates("onnx", "Scan")
def scan(random, operator, _):
    opset, rank = pick_opset(random, operator, 9), random.between(1, 3)

    def pair(draw):
        return random.pick(None, [draw(), draw()])

    axes, output_axes = (pair(lambda: random.between(-rank * (opset >= 11), rank - 1)) for _ in range(2))
    attributes = listed(
        body=SCAN_BODY,
        num_scan_inputs=2,
        scan_input_axes=axes,
        scan_output_axes=output_axes,
        scan_input_directions=pair(lambda: random.between(0, 1)),
        scan_output_directions=pair(lambda: random.between(0, 1)),
    )
    state, whole = (f"float[{', '.join('?' * n)}]" if n else "float" for n in (rank - 1, rank))
    graph = f"""g ({state} start, {whole} x0, {whole} x1, float w) => (float[] y, float[] y0, float[] y1) {{
        y, y0, y1 = Scan{attributes}(start, x0, x1) }}"""

    def draw():
        shape = random.shape(rank, rank)
        feeds = {f"x{i}": np.moveaxis(random.array(shape), 0, axis).copy() for i, axis in enumerate(axes or [0, 0])}
        return feeds | {"start": random.array(shape[1:]), "w": random.array([])}

    return control_trial(random, graph, opset, draw, ("w",))


@generates("onnx", "Scan")
def batched_scan(random, operator, _):
    attributes = listed(body=SCAN_BODY, num_scan_inputs=2, directions=random.pick(None, [0, 1], [1, 0], [1, 1]))
    graph = f"""g (int64[n] lengths, float[n, 2] start, float[n, t, 2] x0, float[n, t, 2] x1, float w)
        => (float[] y, float[] y0, float[] y1) {{
        y, y0, y1 = Scan{attributes}({random.pick("lengths", '""')}, start, x0, x1) }}"""

    def draw():
        rows, steps = random.shape(2, 2)
        feeds = {name: random.array([rows, steps, 2]) for name in ("x0", "x1")}
        feeds["lengths"] = random.array([rows], np.int64, 1, steps)
        return feeds | {"start": random.array([rows, 2]), "w": random.array([])}

    return control_trial(random, graph, 8, draw, ("w",))


@generates("onnx", *[f"Sequence{name}" for name in ("At", "Construct", "Empty", "Erase", "Insert", "Length")])
def sequence(random, operator, _):
    name, dtype, code = random.pick(("float", np.float32, 1), ("int64", np.int64, 7), ("float16", np.float16, 10))
    sources = {
        "SequenceEmpty": (f"SequenceEmpty{listed(dtype=None if code == 1 else code)}()", 0),
        "SequenceConstruct": ("SequenceConstruct(x, item, x)", 3),
    }
    source, length = sources.get(operator) or random.pick(*sources.values(), ("Identity(given)", 2))
    lines, ends = [f"s0 = {source}"], {}
    for i in range(4):
        erases = length > 0 and i < 3 and random.chance()
        ends[f"p{i}"] = -length, length - erases
        operands = [f"s{i}"] + ["item"] * (not erases) + [f"p{i}"] * random.chance(0.7)
        lines.append(f"s{i + 1} = Sequence{'Erase' if erases else 'Insert'}({', '.join(operands)})")
        length += -1 if erases else 1
    ends["p4"], (index, index_type) = (-length, length - 1), random.pick(("int32", np.int32), ("int64", np.int64))
    graph = f"""g (seq({name}[]) given, {name}[] x, {name}[k] item, {", ".join(f"{index} {p}" for p in ends)})
        => (seq({name}[]) s4, {name}[] at, int64 n) {{
        {" ".join(lines)} at = SequenceAt(s4, p4) n = SequenceLength(s4) }}"""

    def draw():
        x, item, *given = (random.array(random.shape(*ranks), dtype) for ranks in [(0, 3), (1, 1), (1, 2), (1, 2)])
        return {"x": x, "item": item, "given": given} | {
            p: random.array([], index_type, *end) for p, end in ends.items()
        }

    return control_trial(random, graph, random.pick(14, 21), draw, ends)


@generates("onnx", "ConcatFromSequence")
def join(random, operator, _):
    rank, is_new = random.between(1, 3), random.pick(*FLAG)
    axis, source = random.axis(rank + bool(is_new)), random.pick("Identity(given)", "SequenceConstruct(x, x)")
    graph = f"""g (seq(float[]) given, float[] x) => (float[] y) {{
        items = {source} y = ConcatFromSequence{listed(axis=axis, new_axis=is_new)}(items) }}"""

    def draw():
        shape, items = random.shape(rank, rank), []
        for _ in range(random.between(1, 3)):
            if not is_new:
                shape[axis] = random.between(0, 3)
            items.append(random.array(shape))
        return {"given": items, "x": items[0]}

    return control_trial(random, graph, 21, draw)


@generates("onnx", "SplitToSequence")
def split_to_sequence(random, operator, _):
    shape, form = random.shape(1), random.pick("", ", size", ", sizes")
    axis = random.pick(None, random.axis(len(shape)))
    graph = f"""g (float[] x, int32 size, int64[3] sizes) => (seq(float[]) y) {{
        y = SplitToSequence{listed(axis=axis, keepdims=random.pick(*FLAG))}(x{form}) }}"""

    def draw():
        length = shape[axis or 0]
        sizes = np.diff([0, *sorted(random.integers(0, length + 1, 2)), length])
        return {"x": random.array(shape), "size": random.array([], np.int32, 1, 6), "sizes": sizes}

    return control_trial(random, graph, pick_opset(random, operator), draw, ("size", "sizes"))


@generates("onnx", "SequenceMap")
def sequence_map(random, operator, _):
    other = random.pick("second", "x")
    graph = f"""g (seq(float[]) first, seq(float[]) second, float x) => (seq(float[]) y, seq(int64[]) z) {{
        outer = Abs(x)
        y, z = SequenceMap<body = body (float[] a, float[] b) => (float[] p, int64[] q) {{
            sum = Add(a, b) p = {random.pick(*STEPS).format("sum")} q = Shape(p) }}>(first, {other}) }}"""

    def draw():
        shapes = [random.shape(2, 2) for _ in range(random.between(0, 3))]
        return {name: [random.array(s) for s in shapes] for name in ("first", "second")} | {"x": random.array([])}

    return control_trial(random, graph, 17, draw, ("x",))


@generates("onnx", "Optional", "OptionalGetElement", "OptionalHasElement")
def optional(random, operator, _):
    opset, kind = random.pick(16, 18, 21), random.pick("float[]", "seq(float[])")
    sources = ["Optional(x)", "Optional<type = " + kind.replace("[]", "[2]") + ">()", "Identity(given)"]
    graph = f"""g (optional({kind}) given, {kind} x, {kind} other) => (bool has, {kind} y) {{
        maybe = {random.pick(*sources, *["Identity(x)"] * (opset >= 18))}
        has = OptionalHasElement(maybe)
        y = If<then_branch = t () => ({kind} a) {{ a = OptionalGetElement(maybe) }},
               else_branch = e () => ({kind} b) {{ b = Identity(other) }}>(has) }}"""

    def value():
        return [random.array([2]) for _ in range(random.between(1, 3))] if "seq" in kind else random.array([2])

    return control_trial(
        random, graph, opset, lambda: {"given": random.pick(None, value()), "x": value(), "other": value()}
    )
