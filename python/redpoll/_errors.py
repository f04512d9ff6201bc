class Error(Exception):
    """The base of every error that Redpoll reports about a model or a run."""


class ModelError(Error):
    """The file is not a valid model."""


class UnsupportedError(Error):
    """The model is valid but needs something that Redpoll lacks. The message lists all of it."""


class InputError(Error):
    """These inputs or options cannot be run. The model still works."""


class LimitError(Error):
    """A limit on memory, time or size was reached. The model still works."""
