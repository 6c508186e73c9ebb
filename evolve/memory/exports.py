"""A module's memory as one JSON file."""

from pathlib import Path

from evolve import storage
from evolve.memory.entry import Entry

SNAPSHOT_FILE = "memory.snapshot.json"
"""Beside a run's copy of a module's data, it stands in for the workspace's memory."""


class Export(storage.Stored):
    module: str
    decisions: list[Entry]


def read(path: Path) -> list[Entry]:
    return storage.read(Export, path).decisions
