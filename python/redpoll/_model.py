import operator
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from redpoll._devices import check_placement
from redpoll._errors import InputError
from redpoll._info import TensorInfo, info_from
from redpoll._native import Cancellation, Session
from redpoll._operators import Adapter, OperatorLike, adapters_for
from redpoll._profile import Profile

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


class Model:
    """A loaded model, which `load` makes. Any number of threads may run it at once."""

    def __init__(
        self, session: Session, source: str | bytes, options: dict[str, Any], adapters: dict[str, Adapter]
    ) -> None:
        self._session = session
        self._source = source
        self._options = options
        self._adapters = adapters  # The session only borrows them.

    @property
    def inputs(self) -> list[TensorInfo]:
        return [info_from(*row) for row in self._session.inputs()]

    @property
    def outputs(self) -> list[TensorInfo]:
        return [info_from(*row) for row in self._session.outputs()]

    @property
    def metadata(self) -> dict[str, str | bytes]:
        """The file's own key-value pairs. A value that is no text is bytes."""
        return self._session.metadata()

    def run(self, feeds: Any, timeout: float | None = None, cancellation: Cancellation | None = None) -> dict[str, Any]:
        """Run on arrays by name, or on one array if there is one input. Returns every output, in the model's order.

        A run that is cancelled or takes more than `timeout` seconds is stopped with LimitError.
        """
        if type(feeds) is not dict and isinstance(feeds, Mapping):
            feeds = dict(feeds)
        return self._session.run(feeds, timeout, cancellation)

    async def run_async(self, feeds: Any, timeout: float | None = None) -> dict[str, Any]:
        """The same, in a thread of the event loop's executor. Cancelling the task stops the run, and waits for that."""
        import asyncio  # It is slow to import, and a caller has it already.

        cancellation = Cancellation()
        started = threading.Event()

        def work() -> dict[str, Any]:
            started.set()
            return self.run(feeds, timeout, cancellation)

        running = asyncio.get_running_loop().run_in_executor(None, work)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            cancellation.cancel()
            try:
                if started.is_set():  # The caller may then reuse the feeds. One that starts later reads none of them.
                    await asyncio.wait([running])
            finally:
                if not running.cancel():
                    running.exception()  # Or asyncio would report it as lost.
            raise

    def profile(self, feeds: Any) -> Profile:
        """Run once, and time each step. The first run at a size is slower than later ones."""
        return Profile(*self._session.profile(dict(feeds) if isinstance(feeds, Mapping) else feeds))

    def reset_state(self) -> None:
        """Put a model that keeps state between runs back as it was loaded. The runs of such a model take turns."""
        self._session.reset_state()

    def __getstate__(self) -> dict[str, Any]:
        return {"source": self._source, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(load(**state)))

    def __repr__(self) -> str:
        return f"<redpoll.Model {[info.name for info in self.inputs]} -> {[info.name for info in self.outputs]}>"


def load(
    source: Source,
    threads: int | None = None,
    device: str = "cpu",
    precision: str = "f32",
    memory_limit: int | None = None,
    outputs: Iterable[str] | None = None,
    signature: str | None = None,
    operators: Mapping[str, OperatorLike] | None = None,
    mmap: bool = False,
) -> Model:
    """Open a model from a path or from bytes. Its format is told from its content.

    `threads` is the most that one run uses, by default one for each physical core and at most one for each logical one.
    `memory_limit` is in bytes.
    `device` is "cpu", "gpu" for the best one, or "gpu:NAME" for the one whose name holds NAME.
    With `precision="f16"`, a GPU stores weights and intermediate results as float16, and adds up in float32.
    With `precision="bf16"`, products may round their operands, on a processor that multiplies bfloat16 faster.
    `outputs` names any tensors of the file, to return in place of its own outputs.
    `signature` picks one of a TFLite file's signatures, whose input and output names then apply.
    `operators` supplies custom operators by name, such as {"acme.Frob": redpoll.Operator(shape_rule, kernel)}.
    With `mmap`, weights stay in the file where its layout serves, so processes share them. It must then not change.
    """
    check_placement(device, precision, ["f32", "bf16", "f16"])
    kept = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else _absolute(source)
    names = None if outputs is None else [outputs] if isinstance(outputs, str) else list(outputs)
    if names == []:
        raise InputError("outputs names no tensor")
    adapters = adapters_for(operators or {})
    session = Session(
        kept,
        _count("threads", threads, 31),
        _count("memory_limit", memory_limit, 63),
        names or [],
        False,
        signature or "",
        precision == "bf16",
        adapters,
        bool(mmap),
        device=device,
        halves=precision == "f16",
    )
    options: dict[str, Any] = {
        "threads": threads,
        "memory_limit": memory_limit,
        "outputs": names,
        "signature": signature,
        "mmap": mmap,
    }
    if operators:
        options["operators"] = dict(operators)
    return Model(session, kept, {**options, "device": device, "precision": precision}, adapters)


def typed_array(numbers: Any, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Python numbers as an array of the input's type. Floats may round, and nothing else may change."""
    try:
        natural = np.asarray(numbers)
        if natural.dtype.kind not in "biuf":
            return natural
        typed = natural.astype(dtype)
    except ValueError as error:
        raise InputError(f"input '{name}' is no array: {error}") from None
    if "float" not in dtype.name and not np.array_equal(natural, typed):
        raise InputError(f"input '{name}' holds numbers that {dtype} cannot")
    return typed


def _absolute(path: str | os.PathLike[str]) -> str:
    # Not normalised: dropping a ".." after a link would name another file.
    return os.fspath(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _count(name: str, value: int | None, bits: int) -> int:
    if value is not None and operator.index(value) < 1:
        raise InputError(f"{name} must be at least 1, or None, but is {value}")
    return min(int(value or 0), 2**bits - 1)
