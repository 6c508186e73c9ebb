"""The shape of an answer, and how a reply is read as one."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

Answer = str | dict[str, Any]


class Reading(NamedTuple):
    answer: Answer
    confidence: float | None = None
    """From 0 to 1, where the model gives probabilities or the format asks for one."""


class AnswerFormat(BaseModel):
    """Plain data, stored with each version, so that production reads replies as replay did."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["label", "vote", "text", "number", "json"]
    """A vote is a label with a confidence."""
    choices: tuple[str, ...] = ()
    """The labels. A model that gives probabilities scores these, and writes nothing."""
    fields: dict[str, "AnswerFormat"] = {}
    """The scored fields of a JSON answer."""

    @property
    def max_tokens(self) -> int:
        """Room for a reply, unless the module says otherwise."""
        return 64 if self.choices else 512

    def read(self, text: str) -> Reading | None:
        """The answer in a reply, or None where there is not exactly one."""
        found = [choice for choice in self.choices if choice.casefold() == text.strip().casefold()]
        return Reading(found[0]) if found else None

    def write(self, outcome: Answer) -> str:
        """The reply that a demo shows for this outcome."""
        return str(outcome)

    def describe(self) -> str:
        """An instruction that tells a model how to answer."""
        return f"Answer with one of: {', '.join(self.choices)}."
