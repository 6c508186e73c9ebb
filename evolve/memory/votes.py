"""Votes, which need no reported outcome: the bars settle them."""

from dataclasses import replace

from evolve.memory.entry import Entry
from fitness.base import Case
from fitness.domain import Timeline
from fitness.trading.bars import Bars
from fitness.trading.clock import close_time, count_closed
from fitness.trading.scoring import interval_of
from fitness.trading.timeline import Market
from fitness.trading.view import describe


def settle(timeline: Timeline, entry: Entry, bars: Bars | None = None) -> Entry:
    """With the vote that hindsight favours, from the next open to the first close an interval later."""
    assert isinstance(timeline, Market)
    bars = timeline.bars if bars is None else bars
    row = count_closed(bars, entry.time) - 1
    if row >= 0:
        due = close_time(bars, row) + (interval_of(entry.params) or bars.step)
        until = count_closed(bars, due) - 1
        until += until == row or close_time(bars, until) < due  # the market was shut
        if until < len(bars):
            outcome = timeline.fitness.hindsight(bars.close[until] / bars.open[row + 1] - 1)
            return replace(entry, outcome=outcome, known_at=close_time(bars, until))
    return replace(entry, outcome=None, known_at=None)


def latest(timeline: Timeline, *, reveal: bool) -> Case:
    """The decision on the last closed bar, which has no outcome yet."""
    assert isinstance(timeline, Market)
    return Case("latest", {"market": describe(timeline.bars, reveal=reveal)}, time=timeline.end)
