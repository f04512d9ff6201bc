"""The interfaces of other engines, on Redpoll: `redpoll.compat.onnxruntime` and `redpoll.compat.litert`."""

__all__ = ["install"]


def install(fallback: bool = False) -> None:
    """Make `onnxruntime`, `ai_edge_litert` and `tflite_runtime` run their models on Redpoll, in this process.

    Where the original is installed, the rest of it stays in reach. With `fallback`, it also runs any model that Redpoll
    refuses, after a warning that says why.

    Call it before anything imports them. If something has, this raises RuntimeError and changes nothing.
    """
    from redpoll.compat import _originals

    _originals.stand_in(fallback)
