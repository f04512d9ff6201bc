from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class StepProfile:
    """One step of a run, after all fusions. docs/performance.md explains the fields."""

    op: str
    kernel: str
    nodes: list[str]
    shapes: str
    note: str
    start: float
    seconds: float
    share_of_ceiling: float
    is_memory_bound: bool
    is_on_gpu: bool = False
    fallback: str = ""


class Profile(list[StepProfile]):
    """The steps of one run, in order. Printed, it is a table."""

    def __init__(self, rows: list[tuple[Any, ...]], table: str, trace: str) -> None:
        super().__init__(StepProfile(*row) for row in rows)
        self._table = table
        self._trace = trace

    def __str__(self) -> str:
        return self._table

    def chrome_trace(self) -> str:
        """JSON for Perfetto or chrome://tracing."""
        return self._trace
