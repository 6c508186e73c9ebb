"""The most that `decide` may spend in a UTC day, over all modules, servers and restarts of one workspace."""

import math
import threading
from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path

from evolve import database
from evolve.errors import LimitReached
from evolve.models.protocol import Meter, Model, Reply, Request

_SCHEMA = "CREATE TABLE spending (day TEXT PRIMARY KEY, nanodollars INTEGER NOT NULL);"
_UNITS = 10**9
"""Whole billionths of a dollar, so that holding and releasing leave no remainder."""
MAX_USD = 1_000_000


class OverCap(LimitReached):
    """The cap does not allow this request."""


class Cap:
    def __init__(
        self, path: Path, usd: float, today: Callable[[], date] = lambda: datetime.now(UTC).date()
    ) -> None:
        self.usd, self._today = usd, today
        self._database = database.connect(path, _SCHEMA, 1)
        self._lock = threading.Lock()

    def spent(self) -> float:
        """Today's bills, and the worst case of whatever is in flight or was lost."""
        with self._lock:
            query = "SELECT total(nanodollars) FROM spending WHERE day = ?"
            return float(self._database.execute(query, (str(self._today()),)).fetchone()[0] / _UNITS)

    def meter(self, model: Model, request: Request) -> Meter:
        if not model.priced:
            raise OverCap(
                "No price is known for this population's model, so the spending cap cannot hold: add the line "
                "`price = { input = 3.0, output = 15.0 }`, with its USD per million tokens (0 for a free "
                "server), to the population's file, and restart."
            )
        return _Charge(self, model, _units(model.worst_cost(request)))

    def hold(self, amount: int) -> str:
        """Written before the request leaves, so that a kill leaves its worst case counted. Gives the day."""
        day = str(self._today())
        with self._lock, self._database:
            self._database.execute("INSERT OR IGNORE INTO spending VALUES (?, 0)", (day,))
            held = self._database.execute(
                "UPDATE spending SET nanodollars = nanodollars + ? WHERE day = ? AND nanodollars + ? <= ?",
                (amount, day, amount, round(self.usd * _UNITS)),
            ).rowcount
        if not held:
            raise OverCap(
                f"This request could cost ${amount / _UNITS:.4f}, which today's cap of ${self.usd:g} does not "
                "leave. Wait until midnight UTC, or restart with a higher --max-usd."
            )
        return day

    def adjust(self, day: str, amount: int) -> None:
        with self._lock, self._database:
            self._database.execute(
                "UPDATE spending SET nanodollars = nanodollars + ? WHERE day = ?", (amount, day)
            )

    def close(self) -> None:
        with self._lock:
            self._database.close()


class _Charge(Meter):
    """One request's attempts, which follow one another. A lost one keeps its hold."""

    def __init__(self, cap: Cap, model: Model, worst: int) -> None:
        self._cap, self._model, self._worst = cap, model, worst
        self._day: str | None = None

    def reserve(self, index: int, *, batch: bool = False) -> bool:
        self._day = self._cap.hold(self._worst) if self._worst else None
        return True

    def settle(self, index: int, reply: Reply) -> None:
        if self._day:
            self._cap.adjust(self._day, _units(self._model.cost(reply.usage)) - self._worst)

    def release(self, index: int) -> None:
        if self._day:
            self._cap.adjust(self._day, -self._worst)


def _units(usd: float) -> int:
    return math.ceil(round(min(usd, 2 * MAX_USD) * _UNITS, 3))
