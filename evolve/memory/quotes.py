"""Finding where someone's texts are quoted, whatever became of their case, spacing and punctuation."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from evolve.sources.bm25 import words

_OPENING = 120
"""Characters. Sources shorten a case to not much more, so a longer text is known by its start."""
_FEW = 4
"""A text of fewer words turns up by chance, so it counts only as a whole field, beside its case's others."""

Words = tuple[str, ...]


class Quotes:
    def __init__(self, cases: Iterable[Mapping[str, str]], common: Iterable[str] = ()) -> None:
        """`common` holds texts that point to nobody: labels, and the inputs of the cases that stay."""
        self._long: dict[Words, set[Words]] = defaultdict(set)
        self._needs: dict[Words, set[frozenset[Words]]] = defaultdict(set)
        """For each text that points to them, all that must be found beside it."""
        self.skipped = 0
        """How many cases consist of common texts alone."""
        shared = {tuple(words(text)) for text in set(common)}
        for case in {tuple(text for text in case.values() if words(text)) for case in cases} - {()}:
            own = [_opening(text) for text in case if tuple(words(text)) not in shared]
            if not own:
                self.skipped += 1
                continue
            whole = frozenset(map(_opening, case))
            # Sources put a case on one line and shorten that, which can cut into any input.
            line = _opening(" | ".join(case))
            for quote in own + ([line] if len(line) >= _FEW and line not in whole else []):
                self._needs[quote].add(whole if len(quote) < _FEW else frozenset())
            for quote in (quote for quote in (*whole, line) if len(quote) >= _FEW):
                self._long[quote[:_FEW]].add(quote)
        self._first = {start[0] for start in self._long}
        self._any_short = any(len(quote) < _FEW for quote in self._needs)

    def __call__(self, text: str) -> bool:
        said = tuple(words(text))
        found = {
            quote
            for at, word in enumerate(said)
            if word in self._first
            for quote in self._long.get(said[at : at + _FEW], ())
            if said[at : at + len(quote)] == quote
        }
        for line in (line.partition(" -> ")[0] for line in text.split("\n") if self._any_short):
            fields = (line, *line.partition(": ")[2].split(" | "), *line.split(" | "))
            found.update(tuple(words(field)) for field in fields)
        return any(needed <= found for quote in found for needed in self._needs.get(quote, ()))

    def in_document(self, text: str) -> bool:
        """JSON is searched as its strings, one to a line, since its escapes would hide a quotation."""
        try:
            return self("\n".join(_strings(json.loads(text))))
        except (ValueError, RecursionError):
            return self(text)


def _opening(text: str) -> Words:
    text = " ".join(text.split())
    start = words(text[:_OPENING])[:-1] if len(text) > _OPENING else []
    return tuple(start if len(start) >= _FEW else words(text))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        if value.startswith(("{", "[")):
            yield from _inner(value)
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


def _inner(text: str) -> Iterator[str]:
    try:
        yield from _strings(json.loads(text))
    except ValueError:
        return
