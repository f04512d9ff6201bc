"""Redpoll's schema has every field of LiteRT's, and a field that it lacks is a refusal."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import redpoll
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import Builder
from onnx_helpers import noise
from tflite_helpers import const, one_operator, quantized, table

SOURCE = re.sub("//.*", "", (Path(__file__).parents[2] / "src/import/tflite/schema.fbs").read_text())
TABLES = dict(re.findall(r"table (\w+) {([^}]*)}", SOURCE))
UNIONS = dict(re.findall(r"union (\w+) {([^}]*)}", SOURCE))
SCALARS = {"bool": "Bool", "byte": "Int8", "int": "Int32", "uint": "Uint32", "long": "Int64", "ulong": "Uint64"}
SCALARS |= {"float": "Float32", "Padding": "Int8", "Builtin": "Int32"}
WIDTHS = {"bool": 1, "ubyte": 1, "ushort": 2, "long": 8}
STRUCTURE = {
    "Blockwise": "BlockwiseQuantization",
    "Buffer": "Buffer",
    "Level": "DimensionMetadata",
    "Operator": "Operator",
    "OperatorCode": "OperatorCode",
    "Quantization": "QuantizationParameters",
    "Sparsity": "SparsityParameters",
    "Tensor": "Tensor",
}


def members(enumeration):
    return {name: number for name, number in vars(enumeration).items() if name[0] != "_"}


def our_fields(name):
    """By place: the type and the default, or for a list the width of an element."""
    fields = []
    for kind, default in re.findall(r"\w+: (\[?\w+\]?)(?: = (-?\w+))?", TABLES[name]):
        fields += [("Uint8", 0)] * (kind in UNIONS)
        width = WIDTHS.get(kind[1:-1], 4) if kind[0] == "[" else 0
        fields.append(
            (SCALARS[kind], 1 if default == "true" else int(default or 0))
            if kind in SCALARS
            else ("UOffsetTRelative", width)
        )
    return dict(enumerate(fields))


def their_fields(name):
    """The same, from the functions that write each field. Those that LiteRT has retired have none."""
    fields = {}
    for function in vars(schema):
        if match := re.fullmatch(rf"{name}Add(\w+)", function):
            code = inspect.getsource(getattr(schema, function))
            kind, place, default = re.search(r"Prepend(\w+)Slot\((\d+), .*, (\S+)\)", code).groups()
            if start := getattr(schema, f"{name}Start{match[1]}Vector", None):
                default = re.search(r"StartVector\((\d)", inspect.getsource(start))[1]
            fields[int(place)] = kind, float(default)
    return fields


def pairs_of_options():
    for ours, theirs in ("Options", schema.BuiltinOptions), ("MoreOptions", schema.BuiltinOptions2):
        names = {int(number): name for name, number in re.findall(r"(\w+) = (\d+)", UNIONS[ours])}
        yield from ((names.get(number), name) for name, number in members(theirs).items() if number)


@pytest.mark.parametrize(("ours", "theirs"), [*STRUCTURE.items(), *(pair for pair in pairs_of_options() if pair[0])])
def test_a_table_has_the_fields_of_litert(ours, theirs):
    declared, wanted = our_fields(ours), their_fields(theirs)
    assert {place: declared.get(place) for place in wanted} == wanted
    assert len(declared) == max(wanted) + 1


def test_options_that_are_left_out_are_empty_or_of_operators_that_are_refused():
    def squeezed(name):
        return name.replace("_", "").lower()

    known = {squeezed(name) + "options" for name in redpoll._native.operators()["tflite"]}
    left_out = [theirs for ours, theirs in pairs_of_options() if ours is None and their_fields(theirs)]
    assert left_out and not known & set(map(squeezed, left_out))


def test_the_operators_have_the_numbers_of_litert():
    names = re.findall(r"\w+", re.search(r"enum Builtin : int {([^}]*)}", SOURCE)[1])
    assert {name: number for number, name in enumerate(names)} == members(schema.BuiltinOperator)


def product(**options):
    return one_operator("FULLY_CONNECTED", [noise(1, 4), const(noise(2, 4, dtype=np.int8), scale=0.1)], **options)


def with_field(monkeypatch, name, place):
    """Makes each table of this name as a newer LiteRT might: with one more field."""

    def end(builder):
        builder.PrependInt32Slot(place, 7, 0)
        return builder.EndObject()

    monkeypatch.setattr(schema, f"{name}Start", lambda builder: builder.StartObject(place + 1))
    monkeypatch.setattr(schema, f"{name}End", end)


@pytest.mark.parametrize(
    "name", ["FullyConnectedOptions", "Operator", "OperatorCode", "Tensor", "Buffer", "QuantizationParameters"]
)
def test_a_newer_field_is_refused(monkeypatch, name):
    place = max(their_fields(name)) + 1
    with_field(monkeypatch, name, place)
    with pytest.raises(redpoll.UnsupportedError, match=f"unknown field {place} "):
        redpoll.load(bytes(product(keepNumDims=True)))


@pytest.mark.parametrize("number", [schema.BuiltinOptions.DequantizeOptions, 200])
def test_options_that_are_not_declared_must_be_empty(monkeypatch, number):
    model = one_operator("DEQUANTIZE", [quantized(2, scale=0.5)])
    stored = model.main.stored.operators[0]
    stored.builtinOptionsType, stored.builtinOptions = number, table("DequantizeOptions")
    assert redpoll.load(bytes(model)).run(np.int8([2, 4]))["t1"].tolist() == [1, 2]
    with_field(monkeypatch, "DequantizeOptions", 0)
    with pytest.raises(redpoll.UnsupportedError, match="unknown field 0 of the options in DEQUANTIZE"):
        redpoll.load(bytes(model))


def test_defaults_that_are_written_out_are_not_refused():
    model, builder = product(quantSpec=[]), Builder()
    builder.ForceDefaults(True)
    builder.Finish(model.stored.Pack(builder), b"TFL3")
    assert len(builder.Output()) > len(bytes(model))
    results = [redpoll.load(bytes(data)).run(model.main.feeds)["t2"] for data in (builder.Output(), product())]
    assert np.array_equal(*results)


@pytest.mark.parametrize(
    ("model", "error", "words"),
    [
        (product(quantSpec=[1]), redpoll.UnsupportedError, "quant_spec"),
        (
            one_operator("SHAPE", [noise(2)], np.int32, outType=schema.TensorType.INT64),
            redpoll.ModelError,
            "another type",
        ),
        (one_operator("LSTM", [noise(2)], kernelType=2), redpoll.UnsupportedError, "kernel number 2"),
    ],
)
def test_options_that_cannot_be_followed(model, error, words):
    with pytest.raises(error, match=words):
        redpoll.load(bytes(model))
