"""The journal: every model request and reply, what each attempt cost, and where runs had to stop."""

import json
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Literal, NamedTuple

from evolve.database import connect
from evolve.models.protocol import Reply, Request, Usage

_SCHEMA = """
CREATE TABLE messages (key TEXT PRIMARY KEY, message TEXT NOT NULL);
CREATE TABLE replies (
    model TEXT NOT NULL, key TEXT NOT NULL, run TEXT NOT NULL,
    request TEXT NOT NULL, finish TEXT NOT NULL, reply TEXT NOT NULL,
    PRIMARY KEY (model, key));
CREATE TABLE charges (
    id INTEGER PRIMARY KEY, run TEXT NOT NULL, model TEXT NOT NULL, key TEXT NOT NULL,
    usd REAL NOT NULL, state TEXT NOT NULL, batch TEXT);
CREATE INDEX charges_by_run ON charges (run);
CREATE TABLE stops (run TEXT NOT NULL, round INTEGER NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (run, round));
"""


class Hold(NamedTuple):
    """The worst-case cost of one attempt in flight."""

    id: int
    usd: float
    batch: str | None = None


class Journal:
    """One run's view of the journal. The budget serialises calls to it."""

    def __init__(self, path: Path, run: str) -> None:
        self._db = connect(path, _SCHEMA, version=1)
        self._run = run
        self._stored: set[str] = set()

    def close(self) -> None:
        self._db.close()

    def replies(self, model: str, keys: Sequence[str]) -> dict[str, Reply]:
        # Another run's failure cost nothing, and its cause may have been mended since.
        rows = self._db.execute(
            "SELECT key, finish, reply FROM replies WHERE model = ? AND key IN "
            "(SELECT value FROM json_each(?)) AND (finish != 'failed' OR run = ?)",
            (model, json.dumps(keys), self._run),
        )
        found = {}
        for key, finish, reply in rows:
            text, usage, logprobs = json.loads(reply)
            found[key] = Reply(text, finish, Usage(*usage), logprobs and tuple(logprobs))
        return found

    def record(self, model: str, request: Request, reply: Reply, hold: Hold | None, usd: float) -> Reply:
        """Store a reply and its cost together. Returns the journal's reply, should another run be first."""
        fresh = {m.key: m.json for m in request.messages if m.key not in self._stored}
        body = json.dumps([reply.text, astuple(reply.usage), reply.logprobs])
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO messages VALUES (?, ?)", fresh.items())
            stored = self._db.execute(
                "INSERT INTO replies VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE "
                "SET run = ?3, finish = ?5, reply = ?6 WHERE finish = 'failed'",
                (model, request.key, self._run, request.json, reply.finish, body),
            ).rowcount
            if hold:
                self._db.execute("UPDATE charges SET usd = ?, state = 'paid' WHERE id = ?", (usd, hold.id))
        self._stored.update(fresh)
        return reply if stored else self.replies(model, [request.key])[request.key]

    def hold(self, model: str, key: str, usd: float) -> Hold:
        with self._db:
            row = self._db.execute(
                "INSERT INTO charges (run, model, key, usd, state) VALUES (?, ?, ?, ?, 'held')",
                (self._run, model, key, usd),
            )
        return Hold(row.lastrowid or 0, usd)

    def release(self, hold: Hold) -> None:
        with self._db:
            self._db.execute("DELETE FROM charges WHERE id = ?", (hold.id,))

    def forfeit(self, hold: Hold) -> None:
        with self._db:
            self._db.execute("UPDATE charges SET state = 'lost' WHERE id = ?", (hold.id,))

    def submitted(self, batch: str, holds: Sequence[Hold]) -> None:
        with self._db:
            self._db.executemany("UPDATE charges SET batch = ? WHERE id = ?", [(batch, h.id) for h in holds])

    def in_batches(self, model: str) -> dict[str, Hold]:
        """Requests that a provider is still working on, by key."""
        rows = self._db.execute(
            "SELECT key, id, usd, batch FROM charges "
            "WHERE run = ? AND model = ? AND state = 'held' AND batch IS NOT NULL",
            (self._run, model),
        )
        return {key: Hold(*hold) for key, *hold in rows}

    def usd(self, state: Literal["paid", "lost", "held"] | None = None) -> float:
        """What the run has paid, plus the worst case of every attempt whose cost is unknown.

        Those were "lost" to a fault, or are "held": in flight now, or when the run was interrupted.
        """
        query = "SELECT total(usd) FROM charges WHERE run = ? AND state = coalesce(?, state)"
        return float(self._db.execute(query, (self._run, state)).fetchone()[0])

    def charged(self) -> bool:
        """Whether anything was paid for, or may be. A batch of unknown price counts, at no dollars."""
        return bool(self._db.execute("SELECT 1 FROM charges WHERE run = ?", (self._run,)).fetchone())

    def stops(self) -> dict[int, str]:
        return dict(self._db.execute("SELECT round, reason FROM stops WHERE run = ?", (self._run,)))

    def stop(self, round_: int, reason: str) -> None:
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO stops VALUES (?, ?, ?)", (self._run, round_, reason))
