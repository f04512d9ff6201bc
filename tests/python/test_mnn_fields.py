"""What an MNN file sets is heeded or refused, and what it leaves at its default is never refused."""

import re
from pathlib import Path

import flatbuffers
import pytest
import redpoll
from mnn_helpers import Case, blob
from onnx_helpers import assert_close, noise

IMPORTER = Path(__file__).parents[2] / "src/import/mnn"
X = noise(2, 3)


def test_every_field_of_the_schema_is_read_or_said_to_be_ignored():
    schema = re.sub("//.*", "", (IMPORTER / "schema.fbs").read_text())
    fields = {name for name, kind in re.findall(r"(\w+): (\[?\w+)[^;{}]*;", schema) if kind != "Ignored"}
    calls = {name for path in IMPORTER.rglob("*.[ch]pp") for name in re.findall(r"[.>](\w+)\(\)", path.read_text())}
    assert len(fields) > 100
    assert fields <= calls


def leaky_relu(**further):
    """A file that no converter writes. `further` gives, for a kind of table, the number of one more field to set."""
    builder = flatbuffers.Builder()

    def table(kind, offsets=(), **numbers):
        builder.StartObject(20)
        for field, offset in dict(offsets).items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for number, (field, value) in numbers.items():
            getattr(builder, f"Prepend{number}Slot")(field, value, None)
        if kind in further:
            builder.PrependInt32Slot(further[kind], 1, 0)
        return builder.EndObject()

    def vector(prepend, *items):
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            prepend(item)
        return builder.EndVector()

    def op(kind, number, options_number, options, inputs, output):
        lists = {0: vector(builder.PrependInt32, *inputs), 4: vector(builder.PrependInt32, output)}
        return table(kind, {2: options, **lists}, Uint8=(1, options_number), Int32=(5, number))

    source = op("input", 34, 21, table("type", {0: vector(builder.PrependInt32, 2, 3)}, Int8=(2, 0)), [], 0)
    node = op("op", 69, 51, table("options", Float32=(0, 0.5)), [0], 1)
    names = vector(builder.PrependUOffsetTRelative, builder.CreateString("x"), builder.CreateString("y"))
    builder.Finish(table("net", {3: vector(builder.PrependUOffsetTRelative, source, node), 7: names}))
    return bytes(builder.Output())


@pytest.mark.parametrize(("kind", "field"), [("options", 1), ("op", 8), ("type", 3), ("input", 9), ("net", 12)])
def test_a_field_of_a_later_version_is_refused(kind, field):
    assert_close(redpoll.load(leaky_relu()).run(X)["y"], X.clip(X / 2))
    with pytest.raises(redpoll.UnsupportedError, match=f"unknown field {field} "):
        redpoll.load(leaky_relu(**{kind: field}))


def product(**fields):
    arrays = {"outputCount": 1, "weight": [1, 2, 3], "bias": [0], "biasTerm": 1, "weightSize": 3}
    return Case("InnerProduct", [X], "InnerProduct", arrays | fields, want=[X @ [[1], [2], [3]]])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("Sigmoid", [X], "Relu", {"slope": 2}), "options of the kind Relu in Sigmoid"),
        (Case("ReLU", [X], "AsString", {}), "options of the kind 3 in ReLU"),
        (Case("ConvertTensor", [X], "TensorConvertInfo", {"dest": "NHWC4"}), "the value 3 for field 1"),
        (Case("Raster", [X], "Extra", {"attr": [{"key": "flavour"}]}), "the attribute 'flavour'"),
        (Case("LSTM", [X], "LSTM", {"weightIQ": blob([1])}), "coded weights"),
        (product(transpose=True), "transposed weights"),
        (product(axis=2), "the axis 2"),
        (product(quanParameter={}), "coded weights"),
    ],
)
def test_an_option_that_is_not_heeded_is_refused(case, message, tmp_path):
    with pytest.raises(redpoll.UnsupportedError, match=message):
        redpoll.load(case.write(tmp_path)[0])


@pytest.mark.parametrize(
    "case",
    [
        Case("TanH", [X], "Relu", {"slope": 0}, tolerance=1e-3),
        Case("Size", [X], "Size", {"outputDataType": "DT_INT32"}),
        product(transpose=False, axis=1),
    ],
)
def test_defaults_and_remarks_are_not_refused(case, tmp_path):
    case.check(tmp_path)
