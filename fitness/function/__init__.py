"""A user's own function of parameters and cases, with no prompt and no model."""

from fitness.function.domain import Function

DOMAIN = Function()

__all__ = ["DOMAIN", "Function"]
