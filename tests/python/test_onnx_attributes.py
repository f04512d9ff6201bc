"""Every attribute in the schemas of ONNX and ONNX Runtime is read or refused, and is accepted at its default."""

import zlib
from contextlib import suppress
from functools import cache

import numpy as np
import onnx
import pytest
import redpoll
from generated.trials import Random
from onnx import helper
from onnx_helpers import one_node
from onnxruntime.capi import _pybind_state
from redpoll import _native
from test_generated import GENERATORS

MODELS = 40
# Those that a lowering need not read, by the reason. Without an operator in front, a name stands for all operators.
WITHOUT_EFFECT = {
    "a hint for the engine": "consumed_inputs chunk_size output_sequence nodes_hitrates nodes_hitrates_as_tensor",
    "it is for training": "LinearClassifier:multi_class MatMulBnb4:training_mode",
    "it is read only in place of the list": "class_weights_as_tensor nodes_values_as_tensor target_weights_as_tensor",
    "it repeats what the operands or outputs show": """hidden_size Gemm:broadcast Conv:kernel_shape
        ConvInteger:kernel_shape ConvTranspose:kernel_shape DeformConv:kernel_shape FusedConv:kernel_shape
        QLinearConv:kernel_shape EmbedLayerNormalization:mask_index_type DecoderMaskedMultiHeadAttention:output_qk
        DecoderMaskedMultiHeadAttention:past_present_share_buffer""",
    "any order is allowed without it": "TopK:sorted",
    "Redpoll computes in at least float32": """Attention:softmax_precision GroupNormalization:stash_type
        RMSNormalization:stash_type Range:stash_type""",
    "ONNX Runtime's kernel ignores it": "is_packed_batching RotaryEmbedding:scale",
    "it goes with do_rotary, which is refused": "Attention:rotary_embedding_dim",
    "it goes with inputs that few generated models have": "QMoE:fc3_expert_weight_bits QMoE:normalize_routing_weights",
}
DRAWS = ("Bernoulli", "Dropout", "Multinomial", "Random")


def qualified(domain, name):
    return f"{domain}.{name}" if domain else name


@cache
def schemas():
    """By operator and version, the attributes with their defaults. One that has none is an empty message."""
    found = {}
    for schema in [*_pybind_state.get_all_operator_schema(), *onnx.defs.get_all_schemas_with_history()]:
        defaults = {name: onnx.AttributeProto.FromString(a._default_value) for name, a in schema.attributes.items()}
        found.setdefault(qualified(schema.domain, schema.name), {})[schema.since_version] = defaults
    return found


def attributes_of(operator, model):
    version = next(entry.version for entry in model.opset_import if entry.domain == operator.rpartition(".")[0])
    return schemas()[operator].get(max((v for v in schemas()[operator] if v <= version), default=0), {})


def run(model, feeds):
    return redpoll.load(model.SerializeToString()).run(feeds)


def generated_models(operator, folder):
    """Those that run, each with its feeds, its results and the position of the operator's node."""
    for seed in range(MODELS):
        for generator in [function for key, function in sorted(GENERATORS.items()) if key[:2] == ("onnx", operator)]:
            trial = generator(Random(zlib.crc32(operator.encode()), seed), operator, folder)
            model = onnx.load_from_string(trial.source) if isinstance(trial.source, bytes) else onnx.load(trial.source)
            names = [qualified(node.domain, node.op_type) for node in model.graph.node]
            if operator in names:
                with suppress(redpoll.Error):
                    yield model, trial.runs[0], run(model, trial.runs[0]), names.index(operator)


def with_attributes(model, position, attributes):
    changed = onnx.load_from_string(model.SerializeToString())
    node = changed.graph.node[position]
    merged = {attribute.name: attribute for attribute in [*model.graph.node[position].attribute, *attributes]}
    del node.attribute[:]
    node.attribute.extend(merged.values())
    return changed


def is_refused_in_another_type(name, model, feeds, position):
    wrong = helper.make_attribute(name, 1 if name == "type" else helper.make_tensor_type_proto(1, []))
    try:
        run(with_attributes(model, position, [wrong]), feeds)
    except redpoll.Error:
        return True
    return False


OPERATORS = sorted(
    {name for kind, name, _ in GENERATORS if kind == "onnx" and any(schemas().get(name, {}).values())},
)


@pytest.mark.parametrize("operator", OPERATORS)
def test_no_attribute_goes_unread(operator, tmp_path):
    excused = {name.removeprefix(operator.split(".")[-1] + ":") for name in " ".join(WITHOUT_EFFECT.values()).split()}
    everything = {name for attributes in schemas()[operator].values() for name in attributes}
    unread, read = set(), set(excused)
    for model, feeds, _, position in generated_models(operator, tmp_path):
        for name in attributes_of(operator, model).keys() - read:
            (read if is_refused_in_another_type(name, model, feeds, position) else unread).add(name)
        if read >= everything:
            break
    assert sorted(unread - read) == []


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_default_means_the_same_as_no_attribute(operator, tmp_path):
    for _, (model, feeds, want, position) in zip(range(8), generated_models(operator, tmp_path), strict=False):
        given = {attribute.name for attribute in model.graph.node[position].attribute}
        defaults = [value for name, value in attributes_of(operator, model).items() if value.type and name not in given]
        got = run(with_attributes(model, position, defaults), feeds)
        if not operator.startswith(DRAWS):
            np.testing.assert_equal(got, want)


def test_every_attribute_of_a_standard_operator_is_known():
    names = [name for name in _native.operators()["onnx"] if name in schemas() and "." not in name]
    attributes = [{name: 0 for version in schemas()[operator].values() for name in version} for operator in names]
    nodes = [helper.make_node(name, [], [name], **given) for name, given in zip(names, attributes, strict=True)]
    nodes.append(helper.make_node("Relu", [], ["y"], unheard_of=1))
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    with pytest.raises(redpoll.UnsupportedError) as refusal:
        run(helper.make_model(helper.make_graph(nodes, "g", [], outputs)), {})
    assert [part for part in str(refusal.value).split("; ") if "attribute" in part and "unheard_of" not in part] == []
    assert "attribute unheard_of of Relu" in str(refusal.value)


@pytest.mark.parametrize(
    ("operator", "attributes", "message"),
    [
        ("LeakyRelu", {"alpha": 2}, "'alpha' must be a float, but is an integer"),
        ("ReduceMax", {"axes": 0}, "'axes' must be a list of integers, but is an integer"),
        ("ArgMax", {"axis": [1]}, "'axis' must be an integer, but is a list of integers"),
    ],
)
def test_an_attribute_of_the_wrong_type_is_named(operator, attributes, message):
    with pytest.raises(redpoll.ModelError, match=message):
        run(*one_node(operator, [np.ones((2, 2), np.float32)], opset=13, attributes=attributes))
