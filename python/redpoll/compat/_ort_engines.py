"""What runs the model of an InferenceSession: Redpoll, or after a refusal ONNX Runtime itself."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import redpoll
from redpoll._info import info_from
from redpoll._model import Source
from redpoll.compat._ort_options import RunOptions, for_original
from redpoll.compat._ort_values import type_name

PROVIDER = "CPUExecutionProvider"


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class _MissingInputError(redpoll.InputError, ValueError):
    """ONNX Runtime raises ValueError for this one mistake."""


class OwnEngine:
    """It has the methods of ONNX Runtime's session that InferenceSession passes on."""

    def __init__(self, source: Source, threads: int) -> None:
        self._model = redpoll.load(source, max(threads, 0) or None)

    def run(self, names: Sequence[str] | None, feeds: Mapping[str, Any], options: Any) -> list[Any]:
        try:
            results = self._model.run(feeds) if options is None else self._run_with(feeds, options)
        except redpoll.InputError as error:
            if any(info.name not in feeds and not info.is_optional for info in self._model.inputs):
                raise _MissingInputError(str(error)) from None
            raise
        try:
            return [results[name] for name in names or results]
        except KeyError as name:
            raise redpoll.InputError(f"the model has no output {name}; its outputs are {list(results)}") from None

    def _run_with(self, feeds: Mapping[str, Any], options: Any) -> dict[str, Any]:
        if not isinstance(options, RunOptions):  # The original's own cannot tell when they change.
            options = RunOptions(terminate=options.terminate)
        if options._refusal:
            raise redpoll.UnsupportedError(options._refusal)
        cancellation = redpoll.Cancellation()
        with options._stopping_with(cancellation.cancel):
            return self._model.run(feeds, None, cancellation)

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._model._session.declared_feeds()[: len(self._model.inputs)])

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._model._session.declared_outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _node_args(self._model._session.declared_feeds()[len(self._model.inputs) :])

    def get_modelmeta(self) -> ModelMetadata:
        standard, custom = (
            {key: text if isinstance(text, str) else text.decode(errors="replace") for key, text in entries.items()}
            for entries in (self._model._session.standard_metadata(), self._model.metadata)
        )
        producer, graph, domain, description, graph_description = (
            standard.get(key, "") for key in ("producer", "graph", "domain", "description", "graph description")
        )
        version = int(standard.get("version", 2**63 - 1))
        return ModelMetadata(producer, graph, domain, description, graph_description, version, custom)

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def end_profiling(self) -> str:
        return ""


def _node_args(rows: list[tuple[Any, ...]]) -> list[NodeArg]:
    return [NodeArg(info.name, _type_of(info), _shape_of(info)) for info in (info_from(*row) for row in rows)]


def _shape_of(info: redpoll.TensorInfo) -> list[int | str | None]:
    return [] if info.is_sequence else [None if extent == "" else extent for extent in info.shape or ()]


def _type_of(info: redpoll.TensorInfo) -> str:
    name = type_name(info.dtype)
    if info.key_dtype is not None:
        name = f"map({type_name(info.key_dtype).removeprefix('tensor(').removesuffix(')')},{name})"
    if info.is_sequence:
        name = f"seq({name})"
    return f"optional({name})" if info.is_optional else name


@contextmanager
def _raising_stand_ins() -> Iterator[None]:
    """Programs catch the errors that stand in for the original's, which have the same names."""
    try:
        yield
    except Exception as error:
        kind = getattr(import_module("redpoll.compat.onnxruntime"), type(error).__name__, None)
        if kind is None:
            raise
        raise kind(str(error)) from error


class OriginalEngine:
    def __init__(self, ort: ModuleType, source: Source, options: Any, **keywords: Any) -> None:
        self._ort = ort
        with _raising_stand_ins():
            self._session = ort.InferenceSession(source, for_original(options, ort), **keywords)

    def run(self, names: Sequence[str] | None, feeds: Mapping[str, Any], options: Any) -> list[Any]:
        theirs = for_original(options, self._ort)
        stop = partial(setattr, theirs, "terminate", True)
        with _raising_stand_ins(), options._stopping_with(stop) if isinstance(options, RunOptions) else nullcontext():
            return list(self._session.run(names, feeds, theirs))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)
