"""SQLite files that several processes write at once, and that outlive a kill."""

import sqlite3
from pathlib import Path

from filelock import FileLock

from evolve.errors import InputError


def connect(path: Path, schema: str, version: int) -> sqlite3.Connection:
    """Open or create a database. The caller keeps its threads from using it at the same time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Switching a new file to WAL does not wait for other connections, so openers take turns.
    with FileLock(f"{path}.lock"):
        database = sqlite3.connect(path, timeout=60, check_same_thread=False, isolation_level="IMMEDIATE")
        try:
            (found,) = database.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} is damaged ({error}): restore it from a copy.") from None
        if found > version:
            raise InputError(f"{path} was written by a newer evolve: upgrade to open it.")
        if not found:
            database.execute("PRAGMA journal_mode = WAL")
            database.executescript(f"BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;")
        database.execute("PRAGMA synchronous = NORMAL")
    return database
