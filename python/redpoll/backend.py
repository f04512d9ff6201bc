"""ONNX's standard backend interface, for its test runner and for tools that take any backend. Needs `onnx`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import redpoll

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep(base.BackendRep):
    def __init__(self, model: redpoll.Model) -> None:
        self._model = model
        self._outputs = base.namedtupledict("Outputs", [info.name for info in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs in order, by name, or as one array. The results go by position and by name."""
        if isinstance(inputs, list | tuple):
            names = [info.name for info in self._model.inputs]
            if len(inputs) > len(names):
                raise redpoll.InputError(f"the model has {len(names)} inputs, but is given {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=False))
        return self._outputs(*self._model.run(inputs).values())


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except redpoll.UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """`model` may also be a path or bytes. Of the keywords, `threads` and `memory_limit` have a meaning."""
        if not cls.supports_device(device):
            raise redpoll.UnsupportedError(f"the device {device!r} is not supported; there is 'CPU'")
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return BackendRep(redpoll.load(source, kwargs.get("threads"), memory_limit=kwargs.get("memory_limit")))

    @classmethod
    def run_model(cls, model: Any, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """The keyword `opset_version` is by default the newest that `onnx` knows."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        feeds = {name: np.asarray(value) for name, value in inputs.items()}
        helper = onnx.helper
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
                for k, v in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = kwargs.get("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
        return cls.run_model(model, feeds, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
