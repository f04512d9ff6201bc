"""Text for language models. Nothing imports this until it is used, since it needs the extra `text`."""

from importlib.util import find_spec

from redpoll._errors import UnsupportedError


def require(*packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise UnsupportedError(f"text needs {' and '.join(missing)}. Install the extra: pip install 'redpoll[text]'")
