"""Small pieces that the wire formats share."""

import json
from collections.abc import Sequence
from typing import Any

from evolve.models.protocol import Message

Json = dict[str, Any]

_MOST_MARKS = 4


def encode(body: Any) -> bytes:
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def count(figures: Json | None, name: str) -> int:
    """A usage figure. Services leave out those that are zero, or send null."""
    return max(0, int((figures or {}).get(name) or 0))


def split_system(messages: Sequence[Message]) -> tuple[list[Message], list[Message]]:
    """The system prompt and the turns, for services that take them apart and need a turn."""
    system = [message for message in messages if message.role == "system" and message.text.strip()]
    turns = [message for message in messages if message.role != "system"]
    return (system, turns) if turns else ([], [Message("user", message.parts) for message in system])


def marked_blocks(messages: Sequence[Message], mark: Json) -> list[list[Json]]:
    """Each message as text blocks, cut only where the stable part ends, and with `mark` added there."""
    contents: list[list[Json]] = []
    marks = 0
    for message in reversed(messages):
        end = max((i + 1 for i, part in enumerate(message.parts) if part.cache), default=0)
        stable = "".join(part.text for part in message.parts[:end])
        rest = message.text[len(stable) :]
        if marks == _MOST_MARKS or not stable.strip():
            contents.append([{"type": "text", "text": message.text}])
            continue
        marks += 1
        # A block of nothing but white space is refused.
        if rest.strip():
            contents.append([{"type": "text", "text": stable, **mark}, {"type": "text", "text": rest}])
        else:
            contents.append([{"type": "text", "text": message.text, **mark}])
    return contents[::-1]
