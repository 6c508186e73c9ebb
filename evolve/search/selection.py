"""Who survives and who breeds: NSGA-II over score and prompt tokens."""

import random
from collections.abc import Sequence

from deap import base, tools

from evolve.search.candidate import Candidate

_TOURNAMENT = 4


class _Objectives(base.Fitness):  # type: ignore[misc]
    weights = (1.0, -1.0)


class _Individual:
    def __init__(self, candidate: Candidate) -> None:
        self.candidate = candidate
        self.fitness = _Objectives((candidate.score, candidate.genome.tokens))


def survive(candidates: Sequence[Candidate], size: int) -> list[Candidate]:
    """Best first. Those that may not challenge only fill the places left over."""
    distinct: dict[str, Candidate] = {}
    for candidate in candidates:
        distinct.setdefault(candidate.genome.id, candidate)
    chosen: list[Candidate] = []
    for eligible in (True, False):
        group = [_Individual(candidate) for candidate in distinct.values() if candidate.eligible == eligible]
        chosen += [individual.candidate for individual in tools.selNSGA2(group, size - len(chosen))]
    return sorted(chosen, key=lambda candidate: candidate.rank, reverse=True)


def pick(survivors: Sequence[Candidate], rng: random.Random) -> Candidate:
    """A tournament on score: the front keeps short, weak prompts alive, and they should seldom breed."""
    return max(rng.choices(survivors, k=_TOURNAMENT), key=lambda candidate: candidate.rank)
