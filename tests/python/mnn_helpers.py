"""Making MNN files with MNN's own converter, and running them with MNN and with Redpoll."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import _tools  # The converter itself. The command around it reports usage over the network.
import MNN
import numpy as np
import redpoll
from onnx_helpers import assert_close, plain

ELEMENTS = {"float32": "DT_FLOAT", "int32": "DT_INT32", "int8": "DT_INT8", "uint8": "DT_UINT8"}


def convert(source, target, *flags):
    target.unlink(missing_ok=True)
    files = ["--modelFile", str(source), "--MNNModel", str(target)]
    _tools.mnnconvert(["", "-f", source.suffix[1:].upper(), *files, *flags])
    assert target.exists(), "MNN's converter refused the model"
    return target


def from_onnx(folder, model, *flags):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return convert(folder / "model.onnx", folder / "model.mnn", *flags)


def from_json(folder, net):
    """`net` is in the terms of MNN's own schema, so these files also test Redpoll's."""
    (folder / "model.json").write_text(json.dumps(net))
    return convert(folder / "model.json", folder / "model.mnn")


def narrow(array):
    """In the type that MNN has for it."""
    array = np.asarray(array)
    return array if array.dtype.name in ELEMENTS else array.astype(np.float32 if array.dtype.kind == "f" else np.int32)


def pack_channels(array):
    batch, channels, *_ = array.shape
    padded = np.pad(array.reshape(batch, channels, -1), [(0, 0), (0, -channels % 4), (0, 0)])
    return padded.reshape(batch, -1, 4, padded.shape[-1]).transpose(1, 0, 3, 2)


def blob(array, layout="NCHW"):
    array = narrow(array)
    stored = pack_channels(array) if layout == "NC4HW4" and array.ndim > 1 and array.size else array
    elements = {f"{array.dtype.name}s": stored.ravel().tolist()}
    return {"dims": list(array.shape), "dataFormat": layout, "dataType": ELEMENTS[array.dtype.name], **elements}


def op(kind, inputs, outputs, options=None, **fields):
    node = {"type": kind, "name": f"{kind}{outputs[0]}", "inputIndexes": inputs, "outputIndexes": outputs}
    return node | ({"main_type": options, "main": fields} if options else {})


def declare(index, array, layout="NCHW"):
    return op("Input", [], [index], "Input", dims=list(array.shape), dtype=ELEMENTS[array.dtype.name], dformat=layout)


def graph(ops, outputs, **more):
    """Tensor i is called "ti"."""
    count = 1 + max(index for node in ops for index in node["outputIndexes"])
    names = [f"t{i}" for i in range(count)]
    return {"oplists": ops, "tensorName": names, "outputName": [names[i] for i in outputs], "bizCode": "test", **more}


@dataclass
class Case:
    """One operator. Arrays among the operands are fed, in `layout`, and anything else becomes a constant."""

    kind: str
    operands: list
    options: str | None = None
    fields: dict | None = None
    layout: str = "NCHW"
    outputs: int = 1
    want: list | None = None  # For what MNN itself cannot run, or gets wrong.
    tolerance: float = 1e-4
    steps: int = 0

    def write(self, folder):
        feeds = {f"t{i}": narrow(x) for i, x in enumerate(self.operands) if isinstance(x, np.ndarray)}
        plain_layout = self.layout.replace("NC4HW4", "NCHW")
        ops = [
            declare(i, feeds[f"t{i}"], self.layout if x.ndim > 2 else plain_layout)
            if f"t{i}" in feeds
            else op("Const", [], [i], "Blob", **blob(x, plain_layout))
            for i, x in enumerate(self.operands)
        ]
        results = list(range(len(ops), len(ops) + self.outputs))
        ops.append(op(self.kind, list(range(len(ops))), results, self.options, **(self.fields or {})))
        return from_json(folder, graph(ops, results)), feeds

    def check(self, folder):
        path, feeds = self.write(folder)
        names = [f"t{len(self.operands) + i}" for i in range(self.outputs)]
        reference = mnn(path) if self.want is None else lambda _: dict(zip(names, self.want, strict=True))
        assert_matches(path, reference, feeds, tolerance=self.tolerance, steps=self.steps)


def mnn(path):
    """Each run has a process of its own, because MNN can damage its heap, and a later test would get the blame."""

    def run(feeds):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(run_mnn, path, feeds).result()

    return run


def run_mnn(path, feeds):
    runtime = MNN.nn.create_runtime_manager(({"backend": 0, "numThread": 1, "precision": "high"},))
    if (weights := path.with_name(path.name + ".weight")).exists():
        runtime.set_external(str(weights))
    module = MNN.nn.load_module_from_file(str(path), [], [], runtime_manager=runtime)
    info = module.get_info()
    types = {"float32": MNN.expr.float, "int32": MNN.expr.int, "uint8": MNN.expr.uint8, "int8": MNN.expr.int8}

    def fed(array, declared):
        layout = MNN.expr.NHWC if declared.data_format == MNN.expr.NHWC else MNN.expr.NCHW
        value = MNN.expr.const(array, list(array.shape), layout, types[array.dtype.name])
        return MNN.expr.convert(value, MNN.expr.NC4HW4) if declared.data_format == MNN.expr.NC4HW4 else value

    def planar(value):
        value = MNN.expr.convert(value, MNN.expr.NCHW) if value.data_format == MNN.expr.NC4HW4 else value
        return np.array(value.read()).reshape(value.shape)

    inputs = [fed(narrow(feeds[name]).copy(), x) for name, x in zip(info["inputNames"], info["inputs"], strict=True)]
    return dict(zip(info["outputNames"], map(planar, module.forward(inputs)), strict=True))


def narrowed(arrays):
    return {name: narrow(array) for name, array in arrays.items()}


def assert_matches(path, reference, *all_feeds, **tolerances):
    """The optimised plan and the plain evaluation both give what `reference` does, on one loaded model each."""
    engines = [redpoll.load(path), plain(path)]
    for feeds in all_feeds:
        want = narrowed(reference(feeds))
        for engine in engines:
            got = engine.run(narrowed(feeds))
            assert got.keys() == want.keys()
            for name in want:
                assert_close(got[name], want[name], **tolerances)
