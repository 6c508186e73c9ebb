"""The one error that a domain raises for a user's mistake."""


class InputError(ValueError):
    """Bad input or settings. The message is one line that names the cause and the remedy."""
