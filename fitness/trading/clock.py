"""Spans of time as text, the ladder of intervals, and the bars on whose close a decision falls."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from fitness.errors import InputError
from fitness.trading.bars import Bars

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
UNITS = {
    "w": timedelta(weeks=1),
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
    "ms": timedelta(milliseconds=1),
    "us": MICROSECOND,
}
LONGEST = timedelta(days=128)


def parse_span(text: str) -> timedelta:
    """Read "90m", "4h" or "2d"."""
    match = re.fullmatch(r"(\d{1,6}) ?([a-z]+)", text.strip().replace("H", "h").replace("D", "d"))
    if not match or match[2] not in UNITS:
        raise InputError(f'{text!r} is not a span of time. Write it like "30m", "4h" or "2d".')
    return int(match[1]) * UNITS[match[2]]


def show_span(span: timedelta) -> str:
    return next(f"{span // unit}{name}" for name, unit in UNITS.items() if name != "w" and not span % unit)


ROUND = [
    parse_span(text) for text in ("1s", "5s", "30s", "1m", "5m", "10m", "30m", "1h", "2h", "4h", "12h", "1d")
]


def ladder(step: timedelta) -> list[timedelta]:
    """Intervals from `step` up to months, each dividing the next: round ones to a day, then doubling."""
    rungs = [step]
    while (last := rungs[-1]) * 2 <= LONGEST:
        rungs.append(next((span for span in ROUND if span > last and not span % last), last * 2))
    return rungs


def nanoseconds(moment: datetime | timedelta) -> int:
    """A span's length, or a time's distance from 1970. A time with no zone is UTC."""
    if isinstance(moment, datetime):
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH
    return moment // MICROSECOND * 1000


def close_time(bars: Bars, row: int) -> datetime:
    return EPOCH + int(bars.time.view(np.int64)[row]) // 1000 * MICROSECOND + bars.step


def count_closed(bars: Bars, time: datetime) -> int:
    """How many bars have closed by `time`."""
    limit = np.iinfo(np.int64)
    latest_open = min(max(nanoseconds(time) - nanoseconds(bars.step), limit.min), limit.max)
    return int(bars.time.view(np.int64).searchsorted(latest_open, "right"))


def decides(bars: Bars, rows: NDArray[np.intp], interval: timedelta) -> NDArray[np.bool_]:
    """Whether each of these bars is the first to close at or after a multiple of `interval` since 1970.

    That depends on the bar and the one before it alone, so more bars at either end move no decision.
    """
    if interval <= bars.step:
        return np.ones(len(rows), np.bool_)
    opens, step, length = bars.time.view(np.int64), nanoseconds(bars.step), nanoseconds(interval)
    return np.asarray((opens[rows] + step) // length > (opens[rows - 1] + step) // length)
