"""The holdout ledger, which keeps nightly retries from ending in a lucky promotion."""

import math
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from evolve import storage

TURNOVER = 10
"""Tries earned back when new cases replace the gate's whole sample."""


class Entry(BaseModel):
    run_id: str
    challenger: str
    sample: str
    """A fingerprint of the cases, and of the model that answered them."""
    cases: int
    newest: int
    """The latest arrival that any test so far has met."""
    used: float
    """Tries in use after this one."""


class _File(storage.Stored):
    entries: list[Entry] = []


class Ledger:
    """The tries of one module and population. A sample is given as its cases' arrivals."""

    def __init__(self, path: Path, tests: int) -> None:
        self._path, self._tests = path, tests
        self._entries = storage.read(_File, path).entries if path.exists() else []

    def tries_left(self, arrivals: Sequence[int]) -> int:
        return max(math.floor(self._tests - self._used(arrivals) + 1e-9), 0)

    def cases_to_reopen(self, arrivals: Sequence[int], room: int) -> int:
        """How many more new holdout cases earn a try, where the sample may grow to `room`."""
        share = (self._entries[-1].used - self._tests + 1) / TURNOVER
        fresh = self._fresh(arrivals)
        for more in range(1, room + 1):
            if fresh + more >= share * min(len(arrivals) + more, room) - 1e-9:
                return more
        return room

    def entry(self, run_id: str) -> Entry | None:
        return next((entry for entry in self._entries if entry.run_id == run_id), None)

    def tested(self, challenger: str, sample: str) -> bool:
        return any((entry.challenger, entry.sample) == (challenger, sample) for entry in self._entries)

    def charge(self, run_id: str, challenger: str, sample: str, arrivals: Sequence[int]) -> None:
        if self.entry(run_id):
            return
        entry = Entry(
            run_id=run_id,
            challenger=challenger,
            sample=sample,
            cases=len(arrivals),
            newest=max([*arrivals, *(entry.newest for entry in self._entries[-1:])]),
            used=self._used(arrivals) + 1,
        )
        self._entries.append(entry)
        storage.write(self._path, _File(entries=self._entries))

    def _fresh(self, arrivals: Sequence[int]) -> int:
        return sum(arrival > self._entries[-1].newest for arrival in arrivals)

    def _used(self, arrivals: Sequence[int]) -> float:
        if not self._entries:
            return 0.0
        earned = TURNOVER * self._fresh(arrivals) / max(len(arrivals), 1)
        return max(self._entries[-1].used - earned, 0.0)
