"""The other optimisers. Each file has `search(arena)`, which tells the arena of each new incumbent."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from evolve.errors import InputError

if TYPE_CHECKING:
    from benchmarks.optimisers.arena import Arena

PEERS = ("gepa", "mipro", "capo")
FLOOR = "few-shot"


def load(method: str) -> "Callable[[Arena], None]":
    try:
        search: Callable[[Arena], None] = import_module(f"{__name__}.{method.replace('-', '_')}").search
    except ModuleNotFoundError as error:
        raise InputError(f"{method} needs {error.name}: install the `bench` extra.") from None
    return search
