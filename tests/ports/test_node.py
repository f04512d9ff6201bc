"""The npm package, installed from its archive."""

import gzip
import os
import shutil

import numpy as np
import pytest
import redpoll
from doc_helpers import snippets
from install_helpers import call, write_three_formats
from node_helpers import HERE, NODE, NodeModel
from onnx_helpers import DIGITS, assert_close, noise, parse
from package import TOOLS
from port_helpers import AWKWARD, published

SIZE_LIMIT = 1_500_000
GRAPHS = {
    "text": 'g (string[n] x) => (string[n] y) { y = StringNormalizer<case_change_action = "UPPER">(x) }',
    "numbers": "g (string[n] x) => (double[n] y) { y = Cast<to = 11>(x) }",
    "parts": """g (seq(int64[2]) x, optional(float[1]) maybe) => (seq(int64[2]) y, bool has) {
        first = SequenceAt(x, zero)  y = SequenceInsert(x, first)  has = OptionalHasElement(maybe) }""",
    "map": """g (float[1, 2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(x) }""",
    "names": "g (float[1] constructor) => (float[1] __proto__) { __proto__ = Neg(constructor) }",
    "grows": "g (int64[1] count) => (float[n] y) { y = Expand(one, count) }",
    "unknown": "g (float[1] x) => (float[1] y) { y = acme.Frob(x) }",
    "endless": """g (int64 trips) => (float[1] y) {
        y = Loop(trips, "", one) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] e) {
            d = Identity(c)  e = Sin(a) }> }""",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npm") / AWKWARD
    folder.mkdir()
    (folder / "package.json").write_text('{"type": "module"}')
    path = {**os.environ, "PATH": f"{TOOLS}/web-tools/bin:{os.environ['PATH']}"}
    call("npm", "install", "--offline", "--no-audit", "--no-update-notifier", published(".tgz"), cwd=folder, env=path)
    write_three_formats(folder)
    shutil.copy(DIGITS, folder)
    for name, graph in GRAPHS.items():
        model = parse(graph, zero=np.int64(0), one=np.ones(1, np.float32))
        model.metadata_props.add(key="author", value="ça va")
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    return folder


@pytest.mark.parametrize("kernels", ["simd", "relaxed"])
def test_all_that_a_page_downloads_is_small(kernels, project):
    other = {"simd": "relaxed", "relaxed": "simd"}[kernels]
    files = [path for path in (project / "node_modules/redpoll").iterdir() if path.suffix in (".js", ".wasm")]
    assert sum(len(gzip.compress(path.read_bytes())) for path in files if other not in path.name) < SIZE_LIMIT


@pytest.mark.parametrize("node", [NODE, TOOLS / "node-20/bin/node"], ids=["relaxed", "simd"])
def test_the_interface(node, project):
    shutil.copy(HERE / "package.test.mjs", project)
    call(node, "package.test.mjs", cwd=project, timeout=300)


@pytest.mark.parametrize("page", ["web/redpoll/README.md", "docs/web.md"])
def test_the_manual_runs(page, project):
    assert "Float32Array" in call(NODE, "--input-type=module", "-e", "".join(snippets(page, "js")), cwd=project)


def test_the_types_accept_a_program_and_refuse_a_mistake(project):
    (project / "program.ts").write_text("""
        import { load, type Tensor, zeros } from "redpoll";
        const model = await load(new Uint8Array(), { threads: 2 });
        const y = (await model.run({ x: zeros("int64", [2]) })).y as Tensor;
        if (y.dtype === "int64") y.data[0] satisfies bigint;
        // @ts-expect-error
        await model.run({ x: { data: [1, 2], shape: [2] } });
    """)
    compiler = TOOLS / "web-tools/lib/node_modules/typescript/bin/tsc"
    call(
        NODE, compiler, "--strict", "--noEmit", "--module", "nodenext", "--target", "es2022", "program.ts", cwd=project
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_a_model_that_grows_the_memory_on_several_threads(threads, tmp_path):
    graph = "g (float[1, 8, h, w] x) => (float[1, 64, ?, ?] y) { z = Conv(x, a)  r = Relu(z)  y = Conv(r, b) }"
    (tmp_path / "model.onnx").write_bytes(parse(graph, a=noise(64, 8, 3, 3), b=noise(64, 64, 3, 3)).SerializeToString())
    model, native = NodeModel(tmp_path / "model.onnx", threads), redpoll.load(tmp_path / "model.onnx")
    for side in 9, 131, 317:
        feeds = {"x": noise(1, 8, side, side)}
        assert_close(model.run(feeds)["y"], native.run(feeds)["y"], 1e-4)
