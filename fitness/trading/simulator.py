"""Turns votes into equity, for many parameter sets at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitness.trading.bars import Bars
from fitness.trading.kernel import REASONS, Floats, walk

BUY, HOLD, SELL = 1, 0, -1


@dataclass(frozen=True, kw_only=True)
class Broker:
    """The terms of every fill. Fee and slippage are fractions of the amount traded."""

    fee: float = 0.0
    slippage: float = 0.0
    shorts: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.fee < 1 and 0 <= self.slippage < 1):
            raise ValueError("fee and slippage are fractions, from 0 to below 1")


class Simulation(NamedTuple):
    """One row or value for each parameter set. Every account starts flat, with an equity of 1."""

    equity: Floats
    """At the close of each marked bar."""
    trades: NDArray[np.int64]
    """Round trips."""
    exposure: Floats
    """The share of bars, after the first, in which a position was held."""
    fees: Floats
    """Without slippage, which is in the prices."""
    drawdown: Floats
    """The deepest fall from a peak, over the closes of all bars, marked or not."""


class Trade(NamedTuple):
    side: int
    entry_bar: int
    entry_price: float
    exit_bar: int
    exit_price: float
    reason: str
    gain: float
    """After costs, as a fraction of the equity before the trade."""


def simulate(
    bars: Bars,
    signals: ArrayLike,
    broker: Broker,
    *,
    size: ArrayLike = 1.0,
    stop_loss: ArrayLike = 0.0,
    take_profit: ArrayLike = 0.0,
    marks: ArrayLike | None = None,
) -> Simulation:
    """Follow `signals`: BUY, HOLD or SELL at each bar's close, filled at the next bar's open.

    `signals` is one series, or a row for each parameter set; int8 is used without a copy. `size`,
    `stop_loss` and `take_profit` are each one fraction, or one for each set, and a stop or target of 0
    is off. Equity is kept for the bars in `marks`, by default all: pass `day_ends(bars)` for daily equity.
    """
    rows, sets = _checked(bars, signals, size, stop_loss, take_profit)
    kept = np.arange(len(bars)) if marks is None else np.array(marks, np.intp)
    if len(kept) and (kept[0] < 0 or kept[-1] >= len(bars) or (kept[1:] <= kept[:-1]).any()):
        raise ValueError("marks must be rising positions of bars")
    equity, totals, no_log = np.empty((len(sets), len(kept))), np.empty((4, len(sets))), np.empty((0, 7))
    for index, values in enumerate(sets):
        totals[:, index] = _walk(bars, rows[index], values, broker, kept, equity[index], no_log)
    return Simulation(equity, totals[0].astype(np.int64), totals[1], totals[2], totals[3])


def list_trades(
    bars: Bars,
    signals: ArrayLike,
    broker: Broker,
    *,
    size: float = 1.0,
    stop_loss: float = 0.0,
    take_profit: float = 0.0,
) -> list[Trade]:
    """The trades that `simulate` makes for one series. Prices include slippage."""
    (row,), (values,) = _checked(bars, signals, size, stop_loss, take_profit)
    log = np.empty((np.count_nonzero(row), 7))
    count = _walk(bars, row, values, broker, np.empty(0, np.intp), np.empty(0), log)[0]
    return [
        Trade(int(side), int(entered), bought, int(left), sold, REASONS[int(reason)], gain)
        for side, entered, bought, left, sold, reason, gain in log[:count].tolist()
    ]


def day_ends(bars: Bars) -> NDArray[np.intp]:
    """The position of each UTC day's last bar. A bar belongs to the day on which it opens."""
    days = bars.time.astype("datetime64[D]")
    return np.flatnonzero(np.append(days[1:] != days[:-1], len(days) > 0))


def _checked(bars: Bars, signals: ArrayLike, *parameters: ArrayLike) -> tuple[NDArray[np.int8], Floats]:
    """Signals and parameters, each with a row for every set. Compiled code checks no bounds itself."""
    rows = np.atleast_2d(signals)
    if rows.ndim != 2 or rows.shape[1] != len(bars):
        raise ValueError(f"signals need a column for each of the {len(bars)} bars, not shape {rows.shape}")
    if rows.dtype.kind not in "ib" or (rows.size and (rows.min() < SELL or rows.max() > BUY)):
        raise ValueError("signals are the integers 1 (BUY), 0 (HOLD) and -1 (SELL)")
    sets = np.stack(np.broadcast_arrays(*parameters, np.empty(len(rows)))[:3], axis=1, dtype=np.float64)
    if not ((sets >= 0).all() and (sets[:, 0] > 0).all() and (sets[:, 0] <= 1).all()):
        raise ValueError("size is above 0 and at most 1; stop_loss and take_profit are 0 or more")
    return np.broadcast_to(np.ascontiguousarray(rows, np.int8), (len(sets), len(bars))), sets


def _walk(
    bars: Bars,
    signals: NDArray[np.int8],
    values: Floats,
    broker: Broker,
    marks: NDArray[np.intp],
    equity: Floats,
    log: Floats,
) -> tuple[int, float, float, float]:
    size, stop_loss, take_profit = values
    terms = float(broker.fee), float(broker.slippage), broker.shorts
    prices = bars.open, bars.high, bars.low, bars.close
    return walk(*prices, signals, size, stop_loss, take_profit, *terms, marks, equity, log)
