"""Operators earn their budget: those whose children survive are chosen more often."""

from collections import defaultdict

_PRIOR_TRIES = 3.0
_MEMORY = 0.85
"""What is left of an operator's record after a generation, since what helps changes as a search goes on."""
_LEAST = 0.1


class Bandit:
    def __init__(self) -> None:
        self._tries = defaultdict[str, float](float)
        self._rewards = defaultdict[str, float](float)

    def learn(self, outcomes: list[tuple[str, float]]) -> None:
        """One generation: for each proposal that cost something, its operator and its reward."""
        for record in (self._tries, self._rewards):
            for name in record:
                record[name] *= _MEMORY
        for name, reward in outcomes:
            self._tries[name] += 1
            self._rewards[name] += reward

    def favour(self, name: str) -> float:
        """The operator's yield against the average. It starts at 1, and never reaches 0."""
        usual = (sum(self._rewards.values()) + 1) / (sum(self._tries.values()) + _PRIOR_TRIES)
        own = (self._rewards[name] + _PRIOR_TRIES * usual) / (self._tries[name] + _PRIOR_TRIES)
        return max((own / usual) ** 2, _LEAST)
