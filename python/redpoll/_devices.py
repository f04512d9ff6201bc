from dataclasses import dataclass

from redpoll import _native
from redpoll._errors import InputError


@dataclass(frozen=True)
class DeviceInfo:
    """Where a model can run. `name` is the `device` argument that chooses it, and `memory` is in bytes."""

    name: str
    kind: str  # "cpu", "discrete", "integrated", "virtual" or "software"
    memory: int


def devices() -> list[DeviceInfo]:
    """The CPU, and then each Vulkan device that Redpoll can use, the likeliest to be fast first."""
    return [DeviceInfo(*row) for row in _native.devices()]


def check_placement(device: str, precision: str, precisions: list[str]) -> None:
    """The engine knows which devices there are. This refuses what could not even be handed to it."""
    if not isinstance(device, str) or not device.isprintable():
        raise InputError(f"device must be 'cpu', 'gpu' or 'gpu:NAME', but is {device!r}")
    if precision not in precisions:
        raise InputError(f"precision must be {' or '.join(map(repr, precisions))}, but is {precision!r}")
