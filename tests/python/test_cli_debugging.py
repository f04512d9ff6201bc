"""`redpoll inspect` and `redpoll verify`, and what all commands have in common."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from mnn_helpers import convert
from onnx_helpers import COMMAND, DIGITS, command, noise, parse
from tflite_helpers import one_operator, quantized, result


def report(*arguments, status=0):
    done = subprocess.run([COMMAND, *arguments, "--json"], capture_output=True, check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def written(folder, model):
    (folder / "model").write_bytes(model.SerializeToString() if isinstance(model, onnx.ModelProto) else bytes(model))
    return folder / "model"


def layer():
    graph = (
        "g (float[N, 4] x) => (float[N, 8] y) { [product] p = MatMul(x, w) [rectify] r = Relu(p) [root] y = Sqrt(r) }"
    )
    return parse(graph, w=noise(4, 8))


def test_inspect_counts_parameters_operations_and_memory(tmp_path):
    model = layer()
    onnx.helper.set_model_props(model, {"author": "me"})
    found = report("inspect", written(tmp_path, model), "--size", "N=1000")
    assert found["inputs"][0]["shape"] == ["N", 4]
    assert found["metadata"] == {"standard": {"graph": "g"}, "custom": {"author": "me"}}
    assert (found["parameters"], found["operators"]) == ({"float32": 32}, {"MatMul": 1, "Relu": 1, "Sqrt": 1})
    assert found["costs"]["float_operations"] == 2 * 1000 * 4 * 8
    assert found["costs"]["running_bytes"] >= found["costs"]["loaded_bytes"] + 1000 * 8 * 4


def test_inspect_shows_quantization_and_usual_sizes(tmp_path):
    path = written(tmp_path, one_operator("RELU", [quantized(1, 5, 7, 3, scale=0.5, zero=2)], result(np.int8, 0.5, 2)))
    assert "scale 0.5, zero point 2" in command("inspect", path)
    assert report("inspect", path, "--size", "in0_axis2=9")["feeds"] == {"t0": [1, 5, 9, 3]}


def test_inspect_lists_all_that_is_unsupported_and_still_draws(tmp_path):
    path = written(tmp_path, parse("g (float[2] x) => (float[2] y) { a = acme.One(x) y = acme.Two(a) }"))
    found = report("inspect", path, "--graph", tmp_path / "graph", status=3)
    assert found["unsupported"] == ["operator acme.One", "operator acme.Two"]
    assert "acme.Two" in (tmp_path / "graph").read_text()


@pytest.mark.parametrize("as_mnn", [False, True])
def test_the_graph_before_and_after_optimisation(as_mnn, tmp_path):
    path = convert(DIGITS, tmp_path / "model.mnn") if as_mnn else DIGITS
    command("inspect", path, "--graph", tmp_path / "before", "--plan", tmp_path / "after")
    before, after = ((tmp_path / name).read_text() for name in ("before", "after"))
    assert 'label="Conv' in before and "Fused" not in before and 'label="FusedConv' in after
    for drawing in before, after:
        nodes = set(re.findall(r"(n\d+) \[shape", drawing))
        assert nodes - set(re.findall(r"-> (n\d+)", drawing)) == {"n1"}


def test_names_stay_text(tmp_path):
    name = '"]; evil [label="\\N&lt;\x1b[2J\n../é'
    model = layer()
    model.graph.node[2].name = model.graph.node[2].output[0] = model.graph.output[0].name = name
    onnx.helper.set_model_props(model, {name: name})
    path = written(tmp_path, model)
    shown = command("inspect", path, "--graph", tmp_path / "graph", "--plan", tmp_path / "plan")
    assert "\x1b" not in shown and "\n../" not in shown
    assert report("inspect", path)["metadata"]["custom"] == {name: name}
    for drawing in "graph", "plan":
        assert "evil" not in re.sub(r'"(\\.|[^"\\])*"', "", (tmp_path / drawing).read_text())
    np.save(tmp_path / "x.npy", noise(1, 4))
    (output,) = report("run", path, tmp_path / "x.npy", "-o", tmp_path / "out")["outputs"]
    assert [str(file) for file in (tmp_path / "out").iterdir()] == [output["file"]]


def test_verify_against_the_plain_evaluation(tmp_path):
    assert report("verify", DIGITS)["first_difference"] is None
    # Two loads draw different numbers, so the two ways of running part at this node.
    graph = """g (float[99] x) => (float[99] y) {
        a = Neg(x) b = Abs(a) c = Exp(b) [dice] d = RandomNormalLike(c) e = Add(a, d) f = Neg(e) y = Mul(f, c) }"""
    found = report("verify", written(tmp_path, parse(graph)), status=4)
    assert found["first_difference"] == {"tensor": "d", "op": "RandomNormalLike", "node": "dice"}


def test_verify_against_saved_tensors(tmp_path):
    x = noise(3, 4)
    product = x @ noise(4, 8)
    np.save(tmp_path / "x.npy", x)
    arguments = ["verify", written(tmp_path, layer()), tmp_path / "x.npy", "--against", tmp_path / "saved.npz"]
    np.savez(tmp_path / "saved.npz", y=np.sqrt(product.clip(0)), p=product.astype(np.float64))
    assert command(*arguments).count("agrees") == 2
    np.savez(tmp_path / "saved.npz", y=np.sqrt(np.abs(product)), r=np.abs(product), p=product)
    assert report(*arguments, status=4)["first_difference"]["node"] == "rectify"
    assert report(*arguments, "--tolerance", "9")["first_difference"] is None
    np.savez(tmp_path / "saved.npz", z=product)
    assert "'z'" in command(*arguments, status=1)


@pytest.mark.parametrize("name", ["inspect", "run", "verify", "bench", "profile"])
def test_every_command_has_help_and_reports_errors_as_json(name, tmp_path):
    assert re.search(rf"Example:\s+redpoll {name}.*Exit status", command(name, "--help"), re.DOTALL)
    assert report(name, tmp_path / "absent", status=1)["error"]["kind"] == "file"


def test_timings_as_json():
    assert report("bench", DIGITS, "--seconds", "0")["latency_ms"]["p50"] > 0
    assert "FusedConv" in {step["op"] for step in report("profile", DIGITS, "--seconds", "0")["steps"]}
