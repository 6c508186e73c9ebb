"""Errors that end a command with one line, and no traceback."""

from fitness.errors import InputError

__all__ = ["InputError", "LimitReached", "RunError"]


class RunError(RuntimeError):
    """A failure on the way, such as an outage. Running the same command again resumes."""


class LimitReached(RunError):
    """The budget's calls, dollars or time allow no further request."""
