"""Each member of the originals' interfaces is there, with its parameters, or the manual says that it is not."""

import inspect
import re

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert import interpreter as real_litert
from onnx_helpers import DIGITS, ROOT
from redpoll.compat import litert
from redpoll.compat import onnxruntime as ort
from tflite_helpers import one_operator

# Private by their names, but programs use them.
IN_USE = {"__init__", "__array__", "__dlpack__", "__dlpack_device__", "__call__", "_model_path", "_model_bytes"}
IN_USE |= {"_sess_options", "_providers", "_provider_options", "_get_op_details", "_get_ops_details"}
IN_USE |= {"_get_tensor_details", "_get_full_signature_list"}


def onnx_objects(engine):
    session = engine.InferenceSession(DIGITS)
    objects = [session, engine.SessionOptions(), engine.RunOptions(), session.io_binding(), session.get_inputs()[0]]
    objects += [session.get_modelmeta(), engine.OrtValue.ortvalue_from_numpy(np.ones(1))]
    choices = {name: getattr(engine, name) for name in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder")}
    return {"onnxruntime": engine} | {type(each).__name__: each for each in objects} | choices


def litert_objects(engine):
    model = one_operator("RELU", [np.ones(1, np.float32)])
    model.sign("serve", model.main, {"x": 0}, {"y": 1})
    interpreter = engine.Interpreter(model_content=bytes(model))
    classes = {"Interpreter": interpreter, "SignatureRunner": interpreter.get_signature_runner()}
    return {"interpreter": engine, "OpResolverType": engine.OpResolverType} | classes


THEIRS = onnx_objects(onnxruntime) | litert_objects(real_litert)
OURS = onnx_objects(ort) | litert_objects(litert)


def members(owner):
    names = getattr(owner, "__members__", None) or dir(owner)
    public = (name for name in names if not name.startswith("_") or name in IN_USE)
    return {name for name in public if not inspect.ismodule(getattr(owner, name))}


def listed_as_absent(owner):
    section = (ROOT / "docs/switching.md").read_text().partition("\n## What is absent\n")[2].partition("\n## ")[0]
    row = re.search(rf"^\| `{owner}` \|(.*)", section, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", row[1])) if row else set()


@pytest.mark.parametrize("owner", THEIRS)
def test_the_manual_lists_just_what_is_absent(owner):
    assert listed_as_absent(owner) == {name for name in members(THEIRS[owner]) if not hasattr(OURS[owner], name)}


def parameters(function):
    """Those of a function that is written in Python."""
    return (
        list(inspect.signature(function).parameters.values())
        if inspect.isfunction(inspect.unwrap(getattr(function, "__func__", function)))
        else None
    )


@pytest.mark.parametrize("owner", THEIRS)
def test_what_is_there_takes_the_same_arguments(owner):
    # The original's OrtValue wraps an object that programs do not make.
    for name in members(THEIRS[owner]) - listed_as_absent(owner) - ({"__init__"} if owner == "OrtValue" else set()):
        if (wanted := parameters(getattr(THEIRS[owner], name))) is None:
            continue
        signature = inspect.signature(getattr(OURS[owner], name))
        in_order = [each for each in wanted if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        by_name = {each.name: 0 for each in wanted if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
        signature.bind_partial(**by_name)
        bound = signature.bind(*(each.name for each in in_order)).arguments
        assert all(bound[each.name] == each.name for each in in_order if each.name in by_name), name
        if name != "__init__" or owner != "SignatureRunner":  # The original's defaults are errors.
            signature.bind(*(0 for each in in_order if each.default is each.empty))
