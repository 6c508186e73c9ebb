"""A genome's passage through the search."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from evolve.genome import Genome
from fitness.base import Record


@dataclass(eq=False)
class Candidate:
    genome: Genome
    operator: str
    parents: tuple[str, ...] = ()
    records: Sequence[Record] = ()
    """On the leading race cases, as far as it got."""
    score: float = 0.0
    state: Literal["racing", "stopped", "failed", "finished"] = "racing"
    faults: Sequence[str] = ()
    """The critical cases that it gets wrong, and the limit that it breaks."""

    @property
    def eligible(self) -> bool:
        """With a fault it may breed, but not challenge."""
        return not self.faults

    @property
    def rank(self) -> tuple[bool, float, int]:
        """Higher is better: eligible, then the score, then brevity."""
        return self.eligible, self.score, -self.genome.tokens


@dataclass(frozen=True)
class Generation:
    number: int
    candidates: Sequence[Candidate]
    survivors: Sequence[Candidate]
    """Best first."""
    rejected: Counter[str] = field(default_factory=Counter)
    """Proposals turned away at no cost, by reason."""
