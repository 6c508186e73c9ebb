"""Finding where someone's texts are quoted, whatever became of their case, spacing and punctuation."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from evolve.sources.bm25 import words

_OPENING = 120
"""Characters. Sources shorten a case to not much more, so a longer text is known by its start."""
_FEW = 4
"""A text of fewer words turns up by chance, so it counts only where it is all of a line or a field."""


class Quotes:
    def __init__(self, texts: Iterable[str]) -> None:
        self._long: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
        self._short: set[tuple[str, ...]] = set()
        for text in {" ".join(text.split()) for text in texts}:
            found = words(text) if len(text) <= _OPENING else words(text[:_OPENING])[:-1]
            if len(found) >= _FEW:
                self._long[tuple(found[:_FEW])].append(found)
            elif found:
                self._short.add(tuple(found))
        self._first = {start[0] for start in self._long}

    def __call__(self, text: str) -> bool:
        found = words(text)
        for at in (at for at, word in enumerate(found) if word in self._first):
            for quote in self._long.get(tuple(found[at : at + _FEW]), ()):
                if found[at : at + len(quote)] == quote:
                    return True
        lines = (line.partition(" -> ")[0] for line in text.split("\n") if self._short)
        fields = (
            field
            for line in lines
            for field in (line, *line.partition(": ")[2].split(" | "), *line.split(" | "))
        )
        return any(tuple(words(field)) in self._short for field in fields)

    def in_document(self, text: str) -> bool:
        """JSON is searched string by string, since its escapes would hide a quotation."""
        try:
            return any(map(self, _strings(json.loads(text))))
        except (ValueError, RecursionError):
            return self(text)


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
