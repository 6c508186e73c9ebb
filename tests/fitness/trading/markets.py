"""Small markets for the trading tests."""

from datetime import timedelta

import numpy as np

from fitness.answers import Reading
from fitness.base import Record
from fitness.trading.bars import Bars
from fitness.trading.settings import TradingSettings
from fitness.trading.timeline import Market

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def times(count, step):
    return np.datetime64("2020-01-01", "ns") + np.arange(count) * np.timedelta64(step)


def bars_of(rows, step=DAY):
    """Each row is (open, high, low, close), or one price for all four."""
    prices = np.array([row if isinstance(row, tuple) else (row,) * 4 for row in rows], float).T.copy()
    return Bars(times(len(rows), step), *prices, np.ones(len(rows)), step)


def wander(count, step=DAY, seed=0):
    rng = np.random.default_rng(seed)
    open_, close = (31_415 * np.exp(rng.normal(0, 0.01, 2 * count).cumsum())).reshape(-1, 2).T.copy()
    high = np.maximum(open_, close) * rng.uniform(1, 1.01, count)
    low = np.minimum(open_, close) * rng.uniform(0.99, 1, count)
    return Bars(times(count, step), open_, high, low, close, rng.lognormal(3, 1, count), step)


def market(bars, **settings):
    return Market(bars, TradingSettings.read(settings))


def after_history(rows, **settings):
    """A daily dataset whose first decision is followed by `rows`. Costs are off unless given."""
    return market(
        bars_of([(100, 101, 99, 100)] + [100] * 90 + rows), **{"fee": 0, "slippage": 0} | settings
    ).dataset(DAY)


def voting(cases, votes, confidence=None, **params):
    """Records from one letter a case: B, S, H, or ? for an unreadable reply."""
    names = {"B": "BUY", "S": "SELL", "H": "HOLD"}
    return [
        Record(case, 0, reading=Reading(names[vote], confidence) if vote in names else None, params=params)
        for case, vote in zip(cases, votes, strict=True)
    ]
