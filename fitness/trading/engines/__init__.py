"""The night's engines for a trading module. `base.py` says how they are used, and docs/engines.md what they do."""

from fitness.trading.engines.base import Engine, Findings
from fitness.trading.engines.darwin import DARWIN
from fitness.trading.engines.lab import Lab, Schedule, Vote

ENGINES: dict[str, Engine] = {engine.name: engine for engine in (DARWIN,)}
"""Each comes after those that it needs."""

__all__ = ["ENGINES", "Engine", "Findings", "Lab", "Schedule", "Vote"]
