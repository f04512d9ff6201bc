"""Ends a stream of text at a stop string."""

from collections.abc import Iterable, Iterator

from redpoll._errors import InputError, LimitError


def check_stops(stop: str | Iterable[str] | None) -> list[str]:
    stops = [] if stop is None else list(stop) if isinstance(stop, Iterable) and not isinstance(stop, str) else [stop]
    if not all(isinstance(text, str) and text for text in stops):
        raise InputError(f"stop must be a string or a list of strings, none of them empty, but is {stop!r}")
    return stops


def until_stop(pieces: Iterable[str], stops: list[str]) -> Iterator[str]:
    """The text before the first stop, in pieces that are not empty. What may be the start of a stop is held back."""
    held = ""
    try:
        for piece in pieces:
            held += piece
            if found := [held.index(stop) for stop in stops if stop in held]:
                held = held[: min(found)]
                break
            safe = next((i for i in range(len(held)) if any(stop.startswith(held[i:]) for stop in stops)), len(held))
            text, held = held[:safe], held[safe:]
            if text:
                yield text
    except LimitError:
        if held:
            yield held
        raise
    if held:
        yield held
