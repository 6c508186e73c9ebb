"""How a budget is laid out in generations and races."""

from dataclasses import dataclass

SURVIVORS = 6
FEEDBACK_CASES = 12
"""How many cases a parent is tried on, so that the writer has failures to read."""
_FEWEST_RACED = 20
_MOST_RACED = 2000
_FEWEST_CHILDREN = 2


@dataclass(frozen=True)
class Shape:
    rungs: tuple[int, ...]
    """A race's cases so far at each cut. Whoever passes the last has been tried on all."""
    children: int
    calls_per_case: int = 1
    critical: int = 0

    @classmethod
    def of(
        cls, calls: int, cases: int, *, calls_per_case: int = 1, critical: int = 0, batch: bool = False
    ) -> "Shape":
        """For a search of `calls` calls, over `cases` selection cases."""
        tries = calls // calls_per_case
        size = min(cases, max(tries // 10, _FEWEST_RACED), _MOST_RACED)
        # Each batch may take hours, so those races have one cut and more runners.
        cuts = (size // 3,) if batch else (size // 5, size * 2 // 5)
        rungs = tuple(sorted({min(max(cut, 8), size) for cut in cuts} | {size}))
        children = tries // (rungs[0] * (6 if batch else 12))
        return cls(rungs, min(max(children, 6), 64 if batch else 32), calls_per_case, critical)

    @property
    def cases(self) -> int:
        return self.rungs[-1]

    def children_within(self, calls: int) -> int:
        """How many children the next generation can race, leaving enough for one to finish. May be 0."""
        finishing = self.cases - self.rungs[0] + self.critical + FEEDBACK_CASES
        children = (calls - finishing * self.calls_per_case) // (self.rungs[0] * self.calls_per_case + 1)
        return min(children, self.children) if children >= _FEWEST_CHILDREN else 0

    def fits(self, calls: int) -> bool:
        """Whether there is room to measure the champion, and for one generation."""
        return self.children_within(calls - (self.cases + self.critical) * self.calls_per_case) > 0
