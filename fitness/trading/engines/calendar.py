"""The days and weeks of a lab's bars. A bar belongs to the UTC day and the week, from Monday, in which it opens."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitness.trading.bars import Bars

Rows = NDArray[np.intp]


class Span(NamedTuple):
    """Consecutive days, and the bars whose decisions bear on them."""

    days: slice
    rows: slice
    """From the last bar before the eve of the first day, since the eve leaves a position behind."""
    ends: Rows
    """Where the eve and then each day ends, counted from the first of `rows`."""


class Calendar:
    def __init__(self, bars: Bars) -> None:
        self.dates, firsts, day = np.unique(bars.time.astype("datetime64[D]"), True, True)
        self.day: Rows = day
        """Each bar's day."""
        self.day_rows: Rows = np.append(firsts, len(bars))
        """Each day's first bar, and then the number of bars."""
        self.numbers, mondays, week = np.unique((self.dates.view(np.int64) + 3) // 7, True, True)
        """`numbers` counts weeks since 1970, so that more bars at either end move no rebalance."""
        self.week: Rows = week[day]
        self.week_days: Rows = np.append(mondays, len(self.dates))
        self.week_rows: Rows = self.day_rows[self.week_days]

    def span(self, first: int = 0, stop: int | None = None) -> Span:
        """The weeks from `first` up to `stop`, by default all."""
        start, end = int(self.week_days[first]), int(self.week_days[-1 if stop is None else stop])
        row = max(int(self.day_rows[max(start - 1, 0)]) - 1, 0)
        return Span(
            slice(start, end), slice(row, int(self.day_rows[end])), self.day_rows[start : end + 1] - row
        )

    def back(self, weeks: int) -> Rows:
        """For each week, the first of those that began at most so many weeks before it."""
        return self.numbers.searchsorted(self.numbers - weeks)

    def anchors(self, every: int) -> Rows:
        """For each week, the latest in which something that is done `every` so many weeks was done."""
        return self.numbers.searchsorted(self.numbers // every * every)
