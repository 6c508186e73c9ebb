"""The gate for a problem: the same test, in words that assume no labels, shares or calls."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from evolve.gate import power
from evolve.gate.gate import Gate
from evolve.gate.splits import SHARES, linked
from evolve.gate.verdict import Comparison
from fitness.base import Case, Record, SerialFitness

_NORMAL = NormalDist()


class ProblemGate(Gate):
    def reach(self) -> str:
        """What it can detect depends on the spread of the scores, which nobody knows yet."""
        if isinstance(self.fitness, SerialFitness):
            return super().reach()
        if shortage := self._shortage(self.sample):
            return f"{shortage[0].upper()}{shortage[1:]}. Until then, better values stay a challenger."
        return f"The gate will compare the champion and the challenger on {len(self.sample):,} holdout cases."

    def _not_worth_a_try(self, cases: Sequence[Case], whole: int) -> str | None:
        return self._shortage(cases) or super()._not_worth_a_try(cases, whole)

    def _shortage(self, cases: Sequence[Case]) -> str | None:
        groups, fewest = len(linked(cases)), power.fewest_cases(self.alpha)
        if groups >= fewest:
            return None
        unit = "cases" if groups == len(cases) else "groups"
        return f"the holdout has {groups} {unit}, and the gate needs {fewest} or more: add data"

    def _what_would_settle(self, found: Comparison, old: list[Record], new: list[Record]) -> str:
        if isinstance(self.fitness, SerialFitness):
            return super()._what_would_settle(found, old, new)
        if found.gain <= 0:
            return "The challenger did no better."
        error = (found.high - found.low) / (2 * _NORMAL.inv_cdf(0.975))
        needed = (_NORMAL.inv_cdf(1 - self.alpha) + _NORMAL.inv_cdf(power.POWER)) * error / found.gain
        if needed > 30:
            return "The difference could be luck."
        rows = found.n * max(needed**2 - 1, 0.1) / SHARES[2]
        return f"That could be luck; about {math.ceil(float(f'{rows:.2g}')):,} more rows would settle it."
